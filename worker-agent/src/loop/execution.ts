import { z } from 'zod';
import {
  type DiskPin,
  type Action as Dispatch,
  type Erasure,
  type LaterAction,
  Outcome,
  REBUILD_BOOT_IMAGE,
  Result,
} from '../../../src/contract/protocol/wire.ts';
import type { Action } from '../actions/action.ts';
import { runBootChecks } from '../boot-check/check.ts';
import { type ActionContext, type ActionResult, PermanentError } from '../context.ts';
import type { Host } from '../host.ts';
import { ExitError } from '../system/program.ts';
import { Redactor } from './redactor.ts';

const MAX_TIMER_MS = 2 ** 31 - 1;

interface Observer {
  output(data: Buffer): void;
  progress(bytes: number, totalBytes: number): void;
  pinned(pins: DiskPin[]): void;
}

export interface Ending {
  result: Result;
  leave?: ActionResult['leave'];
}

function explain(error: unknown): string {
  if (error instanceof z.ZodError) return z.prettifyError(error).replaceAll('✖ ', '').replace(/\n +→/g, '');
  return error instanceof Error ? error.message : String(error);
}

/** The server has validated the input, so if this agent refuses it, the agent is too old. */
function assertCanRun({ name, uses, input, incomplete }: LaterAction, actions: ReadonlyMap<string, Action>): void {
  const schema = actions.get(uses)?.definition.input;
  if (!schema) throw new Error(`this agent does not know the action "${uses}" of "${name}". ${REBUILD_BOOT_IMAGE}`);
  let issues: z.core.$ZodIssue[] = [];
  try {
    issues = schema.safeParse(JSON.parse(input)).error?.issues ?? [];
  } catch (error) {
    // A rule across fields can throw on a size that is still an expression.
    if (!incomplete) throw error;
  }
  const certain = issues.filter(({ code }) => !incomplete || code === 'unrecognized_keys');
  if (certain.length > 0)
    throw new Error(`this agent could not run "${name}": ${explain(new z.ZodError(certain))}. ${REBUILD_BOOT_IMAGE}`);
}

async function checkMachineFor(
  later: LaterAction[],
  actions: ReadonlyMap<string, Action>,
  context: ActionContext,
): Promise<void> {
  for (const [uses, name] of new Map(later.filter(({ optional }) => !optional).map(({ uses, name }) => [uses, name]))) {
    await actions
      .get(uses)
      ?.checkMachine?.(context)
      .catch((error: unknown) => {
        throw new Error(`this machine could not run "${name}": ${explain(error)}`);
      });
  }
}

/** Runs one attempt. It never throws: every failure is a result. The disks are flushed before it returns. */
export async function execute(
  dispatch: Dispatch,
  actions: ReadonlyMap<string, Action>,
  host: Host,
  stop: AbortSignal,
  observer: Observer,
): Promise<Ending> {
  const startedAt = performance.now();
  const redactor = new Redactor(dispatch.secrets);
  const pins: DiskPin[] = [];
  const erasures: Erasure[] = [];
  let wrote = false;

  const abort = new AbortController();
  const timer = setTimeout(
    () => abort.abort(new Error('it ran out of time')),
    Math.min(dispatch.timeoutMs, MAX_TIMER_MS),
  );
  stop.addEventListener('abort', () => abort.abort(new Error('it was stopped')), { once: true });
  const write = (data: Buffer): void => observer.output(redactor.push(data));
  const context: Omit<ActionContext, 'machine'> = {
    host,
    signal: abort.signal,
    write,
    log: (line) => write(Buffer.from(`${line}\n`)),
    progress: (bytes, totalBytes = 0) => observer.progress(bytes, totalBytes),
    willWrite() {
      wrote = true;
    },
    pin(pin) {
      pins.push(pin);
      observer.pinned(pins);
    },
    erased: (erasure) => erasures.push({ ...erasure, error: redactor.text(erasure.error) }),
  };

  let done: ActionResult | undefined;
  // Kept even if the attempt then fails, because its volume is open.
  let recoveryKey: ActionResult['recoveryKey'];
  let ending: Partial<Result> = { outcome: Outcome.OUTCOME_SUCCESS, exitCode: 0 };
  try {
    const action = actions.get(dispatch.uses);
    if (!action) throw new Error(`this agent does not know the action "${dispatch.uses}". ${REBUILD_BOOT_IMAGE}`);
    for (const later of dispatch.later) assertCanRun(later, actions);
    const input = action.definition.input.parse(JSON.parse(dispatch.input));
    const whole: ActionContext = { ...context, machine: JSON.parse(dispatch.machine) };
    await checkMachineFor(dispatch.later, actions, whole);
    const before = await runBootChecks(['before-write', 'before-leaving'], whole);
    done = await action.run(input, whole);
    recoveryKey = done?.recoveryKey;
    if (wrote) await host.disks.flush();
    const after = await runBootChecks(['after-write'], whole);
    done = { ...done, warnings: [...before, ...(done?.warnings ?? []), ...after] };
    for (const warning of done?.warnings ?? []) context.log(`warning: ${warning}`);
  } catch (error) {
    done = undefined;
    if (wrote)
      await host.disks.flush().catch((failure: unknown) => context.log(`cannot flush the disks: ${explain(failure)}`));
    const outcome = stop.aborted
      ? Outcome.OUTCOME_STOPPED
      : abort.signal.aborted
        ? Outcome.OUTCOME_TIMEOUT
        : Outcome.OUTCOME_FAILED;
    const message = explain(abort.signal.aborted ? abort.signal.reason : error);
    context.log(`error: ${message}`);
    const exitCode = error instanceof ExitError ? error.exitCode : 1;
    ending = { outcome, message: redactor.text(message), exitCode, permanent: error instanceof PermanentError };
  }
  clearTimeout(timer);
  observer.output(redactor.end());

  const outputs = Object.fromEntries(
    Object.entries(done?.outputs ?? {}).map(([key, value]) => [key, redactor.text(value)]),
  );
  const durationMs = performance.now() - startedAt;
  const result = Result.fromPartial({
    ...ending,
    attemptId: dispatch.attemptId,
    durationMs,
    outputs,
    pins,
    erasures,
    warnings: done?.warnings?.map((warning) => redactor.text(warning)),
    disksUntouched: !wrote,
    recoveryKey,
  });
  return { result, leave: done?.leave };
}
