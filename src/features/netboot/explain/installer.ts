// Explains a machine that its agent has left to a distribution's installer.

import type { TimelineEntry } from '../../../contract/schema/explain.ts';
import type { Cause } from './causes.ts';
import type { Facts } from './facts.ts';
import { stuck, type Verdict } from './judgement.ts';

const unfinished = (summary: string, causes: Cause[]): Verdict => stuck(summary, 'agent', 'action', causes);

const SILENT: Cause[] = [
  {
    cause: "The installer's initrd lacks the driver or the firmware of the network port",
    remedy: "Read the machine's console. Firmware can be appended to an initrd",
  },
  {
    cause: 'It stopped before it ran the script that reports, as on an error in its answer file or its arguments',
    remedy: 'Read the machine\'s console, and the output of "ingot template render"',
  },
  {
    cause: "Its kernel hung after the agent's kexec, as with some firmware and devices",
    remedy: 'Read the machine\'s console. Install a disk image instead, with the template "linux"',
  },
];

/** Undefined unless the workflow's last attempt on this machine is, or has ended, in an installer. */
export function installerVerdict({ workflow }: Facts, entries: TimelineEntry[]): Verdict | undefined {
  if (!workflow?.installer) return undefined;
  const { startedAt, stage, state, finishedAt, message } = workflow.installer;
  const readLog = `Read "ingot workflow logs ${workflow.name}"`;
  if (state === 'failed') {
    const remedy = `${readLog}. If the answer file is at fault, correct it and create a new workflow`;
    return unfinished('ran its installer, which failed', [{ cause: message?.replace(/^t/, 'T') ?? '', remedy }]);
  }
  const hasRestarted = entries.some(
    ({ at, stage, outcome }) =>
      at > startedAt && at <= (finishedAt ?? at) && (stage === 'script' || outcome === 'no-offer'),
  );
  if (hasRestarted) {
    const cause = 'The installer crashed or gave up, or its answer file does not end with the command "done"';
    return unfinished('restarted before its installer had reported the end', [{ cause, remedy: readLog }]);
  }
  if (!stage) return unfinished('started an installer, which has not reported', SILENT);
  const cause = 'If it stays there, it waits for an answer or for its mirror';
  return unfinished(`is in its installer, last at "${stage}"`, [
    { cause, remedy: `${readLog}, and the machine's console` },
  ]);
}
