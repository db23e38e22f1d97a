import { access, constants, lstat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { hardwareSchema } from '../../../contract/schema/hardware.ts';
import {
  CHECK_STEPS,
  type CheckReport,
  type CheckResult,
  type HardwareCheck,
} from '../../../contract/schema/hardware-check.ts';
import { type Client, recordPath } from '../../client/client.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { CommandFailure } from '../failure.ts';
import { confirmed, isTable, print, printable, showsProgress } from '../output.ts';
import { reconnecting } from '../requests.ts';

interface Flags {
  file?: string;
  timeout?: string;
  last?: boolean;
}

const WORDS: Record<CheckResult['result'], string> = {
  passed: 'passed',
  failed: 'FAILED',
  skipped: 'skipped',
  'not-supported': 'not supported',
};
const COLUMN = 15;

function formatResult({ step, result, summary, cause, next }: CheckResult): string {
  const details = [cause && `Why: ${cause}`, ...(next?.split('\n').map((line) => `Next: ${line}`) ?? [])];
  const lines = details.flatMap((line) => (line ? ' '.repeat(2 * COLUMN) + line : []));
  return printable([CHECK_STEPS[step].padEnd(COLUMN) + WORDS[result].padEnd(COLUMN) + summary, ...lines].join('\n'));
}

const cannotWrite = (path: string, cause: string): IngotError =>
  new IngotError('failed', `cannot write ${path}: ${cause}. Name another file with --file`);

/** Before the check, so that a long one is not lost. Nothing is overwritten: the path might be a disk. */
async function requireWritable(path: string): Promise<void> {
  if (await lstat(path).catch(() => undefined)) throw cannotWrite(path, 'it exists already');
  await access(dirname(path), constants.W_OK).catch((error: unknown) => {
    throw cannotWrite(path, messageOf(error));
  });
}

/** Polls until the check has ended. The first Ctrl-C cancels it, and a second one ends this program. */
async function follow(command: Command, client: Client, id: string, isStopped: () => boolean): Promise<HardwareCheck> {
  let isCancelSent = false;
  async function* poll(): AsyncGenerator<HardwareCheck> {
    for (; ; await sleep(250)) {
      if (isStopped() && !isCancelSent) {
        await client.request('POST', recordPath(hardwareSchema, id, 'cancel-check'));
        isCancelSent = true;
      }
      yield await client.request<HardwareCheck>('GET', recordPath(hardwareSchema, id, 'check'));
    }
  }
  let lastMessage = '';
  for await (const check of reconnecting(poll)) {
    if (check.state !== 'running') return check;
    if (check.message !== lastMessage && showsProgress(command))
      console.error(printable(`${check.name}: ${check.message}`));
    lastMessage = check.message;
  }
  throw new IngotError('failed', 'the check could not be followed to its end');
}

async function check(reference: string, { file, timeout, last }: Flags, command: Command): Promise<void> {
  const client = connect();
  const { id } = (await client.get(hardwareSchema, reference)).metadata;
  // The machine's name is left out of it, since the file is meant for strangers.
  const path = file ?? `hardware-check-${new Date().toISOString().replace(/[-:]|\..*/g, '')}.json`;
  await requireWritable(path);

  let isStopped = false;
  const stop = (): void => {
    isStopped = true;
    console.error('\nStopping, and putting the machine back. The server does that even if you press Ctrl-C again.');
  };
  let ended: HardwareCheck;
  try {
    if (!last)
      await confirmed(command, (confirm) =>
        client.request('POST', recordPath(hardwareSchema, id, 'check'), { body: { confirm, timeout } }),
      );
    process.once('SIGINT', stop);
    ended = await follow(command, client, id, () => isStopped);
  } finally {
    process.off('SIGINT', stop);
  }

  const { results, state } = ended;
  if (isTable(command)) console.log(`\n${results.map(formatResult).join('\n')}\n`);
  else
    print(command, { ...ended, report: path }, results, {
      step: ({ step }) => step,
      result: ({ result }) => result,
      summary: ({ summary }) => summary,
      cause: ({ cause }) => cause,
      next: ({ next }) => next,
    });
  const report = await client.request<CheckReport>('GET', recordPath(hardwareSchema, id, 'check-report'));
  await writeFile(path, `${JSON.stringify(report, null, 1)}\n`, { flag: 'wx' }).catch((error: unknown) => {
    throw new IngotError('failed', `${cannotWrite(path, messageOf(error)).message} and --last`);
  });
  if (isTable(command))
    console.log(
      printable(`Saved ${path}. It has no password, serial number, name or address, so you can attach it to a bug.`),
    );
  const failures = results.filter(({ result }) => result === 'failed').map(({ step }) => CHECK_STEPS[step]);
  if (failures.length > 0) throw new CommandFailure('check_failed', `these steps failed: ${failures.join(', ')}`);
  if (state === 'cancelled') throw new CommandFailure('check_failed', 'the check was stopped before its end');
}

export function addCheckCommand(hardware: Command): void {
  hardware
    .command('check <name>')
    .description(
      "Try a machine's power, boot device, virtual media, netboot and inventory, and save a report for a bug. This restarts the machine, and writes no disk.",
    )
    .option('-f, --file <path>', 'where to save the report; by default hardware-check-TIME.json')
    .option('--timeout <duration>', 'how long each boot may take; by default 15m')
    .option('--last', 'start no check: follow or show the latest one, and save its report')
    .addHelpText(
      'after',
      examples('ingot hardware check node-01', 'ingot hardware check node-01 --last -f report.json'),
    )
    .action(check);
}
