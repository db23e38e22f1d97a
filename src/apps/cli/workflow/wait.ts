import type { Command } from 'commander';
import { formatDuration } from '../../../contract/protocol/scalars.ts';
import { isFinished, type Workflow, workflowSchema } from '../../../contract/schema/workflow.ts';
import type { Client } from '../../client/client.ts';
import { signalAfter } from '../arguments.ts';
import { CommandFailure } from '../failure.ts';
import { clearLine, formatTime, printable, printData, printWarnings, showsProgress } from '../output.ts';
import { watchRecord } from '../requests.ts';
import { actionWarnings, detailOf, durationOf, formatProgress, isWorthShowing } from './view.ts';

const PLAIN_PROGRESS_MS = 5000;

/** On stderr: a line for each action that has ended, and below them one that says what goes on now. */
class ProgressDisplay {
  private readonly reported = new Set<string>();
  private activity = '';
  private activityAt = 0;

  constructor(private readonly isQuiet: boolean) {}

  update({ status }: Workflow): void {
    clearLine();
    // Printed even when quiet, and never cut short: a person must act, and the message ends with the command.
    if (status.awaitingConfirmation) {
      if (status.message !== this.activity)
        console.error(printable(`${status.message}\nIt waits until ${formatTime(status.awaitingConfirmation.until)}.`));
      this.activity = status.message;
      return;
    }
    if (this.isQuiet) return;
    const actions = status.actions.filter(isWorthShowing);
    const width = Math.max(...actions.map(({ name }) => name.length));
    for (const action of actions) {
      const attempt = action.attempts.at(-1);
      if (!attempt || attempt.state === 'running' || this.reported.has(attempt.id)) continue;
      this.reported.add(attempt.id);
      const line = [
        action.name.padEnd(width),
        attempt.state.padEnd(9),
        durationOf(action)?.padStart(6),
        detailOf(action),
      ];
      console.error(printable(line.join('  ').trimEnd()));
    }
    if (isFinished(status.state)) return;

    const progress = actions.flatMap(({ attempts }) => attempts).find(({ state }) => state === 'running')?.progress;
    const line = printable(status.message + (progress ? `: ${formatProgress(progress)}` : ''));
    if (process.stderr.isTTY) process.stderr.write(line.slice(0, (process.stderr.columns || 80) - 1));
    else if (status.message !== this.activity || (progress && Date.now() - this.activityAt > PLAIN_PROGRESS_MS)) {
      console.error(line);
      this.activity = status.message;
      this.activityAt = progress ? Date.now() : 0;
    }
  }
}

/** Shows a workflow's progress until it ends, through restarts of the server. Throws unless it succeeded. */
export async function waitFor(command: Command, client: Client, workflow: Workflow, timeoutMs?: number): Promise<void> {
  const { name } = workflow.metadata;
  const signal = signalAfter(timeoutMs);
  const display = new ProgressDisplay(!showsProgress(command));
  let latest = workflow;
  display.update(latest);
  if (!isFinished(latest.status.state)) {
    for await (latest of watchRecord(client, workflowSchema, workflow.metadata, signal)) {
      display.update(latest);
      if (isFinished(latest.status.state)) break;
    }
  }
  clearLine();

  const { state, message, startedAt = '', finishedAt = '', actions } = latest.status;
  printWarnings(actionWarnings(latest.status));
  const printed = printData(command, latest);
  if (!isFinished(state))
    throw new CommandFailure(
      'wait_timeout',
      `${name} is still ${state} after ${formatDuration(timeoutMs ?? 0)}: ${message}`,
    );
  if (state !== 'success') {
    const next = actions.some(({ attempts }) => attempts.length > 0)
      ? `\nSee its output with: ingot workflow logs ${name}`
      : '';
    throw new CommandFailure('workflow_failed', `${name} ended as "${state}": ${message}${next}`);
  }
  if (!printed)
    console.log(`${name}: success in ${formatDuration(Date.parse(finishedAt) - Date.parse(startedAt) || 0)}`);
}
