import { createHmac } from 'node:crypto';
import type { InputOf } from '../../../contract/protocol/actions/definition.ts';
import type { installer } from '../../../contract/protocol/actions/installer.ts';
import { formatDuration, milliseconds } from '../../../contract/protocol/scalars.ts';
import { unique } from '../../../contract/schema/collections.ts';
import type { Attempt } from '../../../contract/schema/workflow.ts';
import { type InstallerSettings, maskSecrets, shellWord } from '../../templates/index.ts';
import type { Run, StepContext, WorkflowSecrets } from './run.ts';
import { reportTarget } from './seed.ts';
import { failAttempt, label, markInstalled, settle, succeed } from './steps.ts';

// One attempt of `installer` has two halves: the agent starts a distribution's installer, and that then reports.

/** Each is an event, so a script in a loop must not add them without end. */
const MAX_STAGES = 100;

type Input = InputOf<typeof installer>;

/** The boot addresses at which an installer can reach the server, and those for the system that it installs. */
export interface Servers {
  bootUrls(): string[];
  reportUrls(): string[];
}

function derive({ installerKey }: WorkflowSecrets, purpose: string, attemptId: string): string {
  if (!installerKey) throw new Error('this workflow has no installer');
  return createHmac('sha256', installerKey).update(`${purpose} ${attemptId}`).digest('hex').slice(0, 32);
}

/** Only the agent that is given the attempt learns it. */
export const installerToken = (secrets: WorkflowSecrets, attemptId: string): string =>
  derive(secrets, 'token', attemptId);

export function installerSettings(
  run: Run,
  context: StepContext,
  { id }: Attempt,
  servers: Servers,
): InstallerSettings & { input: Input } {
  const { worker } = context.step;
  const urls = servers.bootUrls().map((url) => `${url}/installer/${id}/${installerToken(run.secrets, id)}`);
  return {
    machine: run.machineOf(worker),
    input: run.resolver(context).input({ url: urls[0] ?? '' }) as Input,
    id: derive(run.secrets, 'id', id),
    urls,
    firstBoot: reportTarget(run, worker, servers.reportUrls()),
  };
}

/** A shorter line of a secret is more likely a bracket or a common word. */
const MIN_MASKED_LINE = 8;

/** A secret as the helpers insert it, and its lines, since a log puts a prefix before each. */
function formsOf(secret: string): string[] {
  const lines = secret.split('\n').filter((line) => line.trim().length >= MIN_MASKED_LINE);
  const encoded = [secret, secret.trim()].flatMap((text) => [
    Buffer.from(text).toString('base64'),
    JSON.stringify(text).slice(1, -1),
    shellWord(text).slice(1, -1),
  ]);
  return [secret, ...encoded, ...lines];
}

/** What an installer says may quote its answer file and its kernel's command line. */
export function withoutSecrets(text: string, secrets: WorkflowSecrets, attemptId: string): string {
  const tokens = [installerToken(secrets, attemptId), ...Object.values(secrets.reportTokens)];
  const hidden = unique([...Object.values(secrets.params).flatMap(formsOf), ...tokens]);
  return maskSecrets(text, Object.fromEntries(hidden.entries()));
}

/** The agent has loaded the installer, and jumps into it once this is stored. The attempt goes on. */
export function handOver(run: Run, context: StepContext): void {
  const attempt = context.attempt as Attempt;
  const { startTimeout } = run.resolver(context).input() as Input;
  attempt.installer = { startedAt: run.time(), reportBy: startTimeout && run.time(milliseconds(startTimeout)) };
  Object.assign(attempt, { durationMs: undefined, exitCode: undefined, progress: undefined });
  Object.assign(context.worker, { leftBootId: attempt.bootId, firstBoot: undefined });
  run.note('installer-started', `${label(context)} starts its installer`);
}

/** Ends an attempt whose installer has let the deadline for its first report pass. */
export function expireInstaller(run: Run, context: StepContext, because: string): void {
  const { startedAt = '', reportBy } = context.attempt?.installer ?? {};
  if (!reportBy || !run.hasPassed(reportBy)) return;
  const limit = formatDuration(Date.parse(reportBy) - Date.parse(startedAt));
  const message = `the installer did not report within ${limit}${because}`;
  failAttempt(run, context, { state: 'timeout', reason: 'action-timeout', message });
}

export type InstallerReport =
  { type: 'stages'; stages: string[] } | { type: 'done' } | { type: 'fail'; message: string };

export function installerReported(run: Run, attemptId: string, report: InstallerReport): void {
  const context = run.current();
  const state = context?.attempt?.id === attemptId ? context.attempt.installer : undefined;
  if (!context || !state) return;
  if (report.type === 'done') {
    markInstalled(run, context);
    succeed(run, context, 'the installer finished');
  } else if (report.type === 'fail') {
    const message = `the installer reported: ${report.message || 'no reason'}`;
    failAttempt(run, context, { state: 'failed', reason: 'action-failed', message });
  } else {
    for (const stage of [...(state.stage ? [] : ['starting']), ...report.stages]) {
      const { stages = 0 } = state;
      if (stage === state.stage || stages >= MAX_STAGES) continue;
      Object.assign(state, { stage, stages: stages + 1, reportBy: undefined });
      run.note('installer-stage', `${label(context)}: ${stage}`);
    }
  }
  settle(run);
}
