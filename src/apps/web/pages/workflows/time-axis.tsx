import type { VNode } from 'preact';
import { formatDuration } from '../../../../contract/protocol/scalars.ts';
import type { ActionStatus, Attempt, Progress, WorkflowStatus } from '../../../../contract/schema/workflow.ts';
import { useNow } from '../../state/hooks.ts';
import { formatElapsed, formatSize, headline, humanize } from '../../ui/format.ts';
import { Badge, Meter, toneOf } from '../../ui/status.tsx';

const TICK_SECONDS = [
  0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600,
];
const MAX_TICKS = 5;

function Transfer({ progress: { bytes, totalBytes, bytesPerSecond } }: { progress: Progress }): VNode {
  const left = totalBytes && bytesPerSecond && Math.ceil((totalBytes - bytes) / bytesPerSecond) * 1000;
  const parts = [
    formatSize(bytes) + (totalBytes ? ` of ${formatSize(totalBytes)}` : ''),
    bytesPerSecond && `${formatSize(bytesPerSecond)}/s`,
    left && `${formatElapsed(left)} left`,
  ];
  return (
    <div class="transfer">
      {totalBytes ? <Meter part={bytes / totalBytes} label="Bytes done" /> : undefined}
      <span>{parts.filter(Boolean).join(' · ')}</span>
    </div>
  );
}

function LastAttempt({ action, now }: { action: ActionStatus; now: number }): VNode | null {
  const { attempts, retryAt, state } = action;
  const last = attempts.at(-1);
  if (last?.state === 'running') return last.progress ? <Transfer progress={last.progress} /> : null;
  if (!last?.message || state === 'success') return null;
  const again = retryAt && ` Next attempt in ${formatElapsed(Math.ceil((Date.parse(retryAt) - now) / 1000) * 1000)}.`;
  return (
    <div class="wrong remark">
      {headline(last.message)}
      {again}
    </div>
  );
}

/** Each action on a row, and each of its attempts as a bar between the first start and the last end. */
export function TimeAxis({ status: { actions, finishedAt, workers } }: { status: WorkflowStatus }): VNode {
  const now = useNow(finishedAt ? undefined : 500);
  const endOf = (attempt: Attempt): number => (attempt.finishedAt ? Date.parse(attempt.finishedAt) : now);
  const lengthOf = (attempt: Attempt): number => Math.max(0, endOf(attempt) - Date.parse(attempt.startedAt));
  const attempts = actions.flatMap((action) => action.attempts);
  const start = Math.min(...attempts.map(({ startedAt }) => Date.parse(startedAt)));
  const span = Math.max(10, ...attempts.map((attempt) => endOf(attempt) - start));
  const step =
    1000 *
    (TICK_SECONDS.find((seconds) => span / seconds / 1000 <= MAX_TICKS) ??
      86_400 * Math.ceil(span / 86_400_000 / MAX_TICKS));
  const ticks =
    attempts.length > 0 ? Array.from({ length: Math.ceil((span * 0.94) / step) }, (_, index) => index * step) : [];
  const percent = (ms: number): string => `${(ms / span) * 100}%`;
  const hasWorkers = Object.keys(workers).length > 1;
  return (
    <div class="axis" style={{ '--step': attempts.length > 0 ? percent(step) : '100%' }}>
      <div class="ticks" aria-hidden="true" hidden={ticks.length === 0}>
        {ticks.map((ms) => (
          <span key={ms} style={{ left: percent(ms) }}>
            {ms === 0 ? '0' : formatDuration(ms)}
          </span>
        ))}
      </div>
      <ol>
        {actions.map((action) => (
          <li key={`${action.task}\n${action.name}`}>
            <div class="what">
              <strong>{action.name}</strong>{' '}
              <span class="hint">
                {[
                  action.uses,
                  action.cleanup && 'clean-up',
                  hasWorkers && workers[action.worker]?.hardware,
                  action.attempts.length > 1 && `${action.attempts.length} attempts`,
                ]
                  .filter(Boolean)
                  .join(' · ')}
              </span>
            </div>
            <Badge state={action.state === 'pending' ? 'waiting' : action.state} />
            <div class="track">
              {action.attempts.map((attempt, index) => (
                <span
                  key={attempt.id}
                  class={toneOf(attempt.state)}
                  style={{ left: percent(Date.parse(attempt.startedAt) - start), width: percent(lengthOf(attempt)) }}
                  title={`Attempt ${index + 1}: ${humanize(attempt.state)}, ${formatElapsed(lengthOf(attempt))}`}
                />
              ))}
            </div>
            <span class="took">
              {action.attempts.length > 0 &&
                formatElapsed(action.attempts.reduce((sum, each) => sum + lengthOf(each), 0))}
            </span>
            <LastAttempt action={action} now={now} />
          </li>
        ))}
      </ol>
    </div>
  );
}
