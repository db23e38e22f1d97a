import { awaitsReport, firstBootFormatOf } from '../../templates/index.ts';
import { expectsAgent } from './control.ts';
import { bootsAgent, type PowerNeed, powerNeed } from './power.ts';
import { isInInstaller, type Run } from './run.ts';

/** A row of the `assignments` table. */
export interface Assignment {
  hardware_id: string;
  workflow_id: string;
  boots_agent: boolean;
  wanted: boolean;
  expects_agent: boolean;
  attempt_id: string | null;
  /** With `tls`, an open port is not enough: its certificate decides. */
  probe: { attemptId: string; host?: string; port: number; tls?: boolean } | null;
  due_at: string;
  power: PowerNeed | null;
}

/** Each machine's part in the workflow as it stands. A finished workflow has none. */
export function assignmentsOf(run: Run): Assignment[] {
  const { status } = run;
  const context = run.current();
  if (!context) return [];
  const { step, action, attempt } = context;
  const { onServer = false } = step.definition;
  const onAgent = !onServer && !isInInstaller(action);
  const confirmBy = status.awaitingConfirmation?.until;
  const [dueAt = run.time()] = [
    status.startBy,
    status.finishBy,
    confirmBy,
    attempt?.deadline,
    attempt?.installer?.reportBy,
    action.retryAt,
  ]
    .filter((time) => time !== undefined)
    .sort();
  const { host, port } = onServer && attempt ? (run.resolver(context).input() as { host?: string; port?: number }) : {};
  const { evidence } = firstBootFormatOf(run.plan);
  const api = awaitsReport(step) && 'port' in evidence ? { host, port: evidence.port, tls: true } : undefined;
  const target = port ? { host, port } : api;

  return Object.entries(status.workers).map(([name, { hardwareId }]) => {
    const isCurrent = name === step.worker;
    return {
      hardware_id: hardwareId,
      workflow_id: run.id,
      boots_agent: bootsAgent(run, name),
      wanted: isCurrent && onAgent && !action.retryAt,
      expects_agent: isCurrent && expectsAgent(context),
      attempt_id: isCurrent && onAgent && attempt ? attempt.id : null,
      probe: isCurrent && attempt && target ? { attemptId: attempt.id, ...target } : null,
      due_at: dueAt,
      power: powerNeed(run, name) ?? null,
    };
  });
}
