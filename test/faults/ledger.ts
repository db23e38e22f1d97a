import { script, template } from '../support/records.ts';

const REPEATABLE = 'repeatable';
/** Fails the first time, and has one retry. */
export const FLAKY = 'flaky';
const STEPS = ['first', REPEATABLE, FLAKY, 'last'];

const step = (name, more?) => script(name, `{{workflow.name}} ${name}`, more);
export const ledgerTemplate = template('ledger', [
  step('first'),
  step(REPEATABLE, { repeatable: true }),
  { name: 'reboot', uses: 'reboot' },
  step(FLAKY, { retries: 1, backoff: '100ms' }),
  step('last'),
]);

export const outputOf = (workflow: string, step: string) => `output of ${step} in ${workflow}`;

/** What the machines did and what the server acknowledged, kept apart from the server and its database. */
export class Ledger {
  executions: { machine: string; boot: number; workflow: string; step: string; outcome: string }[] = [];
  created = new Set<string>();
  cancelled = new Set<string>();
  /** Also those whose answer was lost. */
  cancelAsked = new Set<string>();
  /** The workflows whose machine lost power. */
  restarted = new Set<string>();
  /** Whether it was a success, for each attempt whose result the server said it had stored. */
  stored = new Map<string, boolean>();
  surprises: string[] = [];
}

function* executionFaults(executions: Ledger['executions']) {
  for (const [index, now] of executions.entries()) {
    const before = executions[index - 1];
    if (before?.step === now.step) {
      const allowed = now.step === REPEATABLE ? now.boot > before.boot : before.outcome === 'failed';
      if (!allowed) yield `${now.step} ran twice`;
    } else if (
      STEPS.indexOf(now.step) !== STEPS.indexOf(before?.step) + 1 ||
      (before && before.outcome !== 'success')
    ) {
      yield `${now.step} ran out of order`;
    } else if (now.step === FLAKY && now.boot === before.boot) {
      yield `${now.step} ran before the reboot`;
    }
  }
}

function* recordFaults(ledger: Ledger, name: string, { state, reason, message, actions }, logs: string) {
  const executions = ledger.executions.filter(({ workflow }) => workflow === name);
  yield* executionFaults(executions);
  if (!ledger.created.has(name)) yield 'was made twice by one request';
  if (ledger.cancelled.has(name) && state !== 'cancelled') yield 'lost its cancellation';
  const hasCause =
    (state === 'cancelled' && ledger.cancelAsked.has(name)) ||
    (reason === 'machine-restarted' && ledger.restarted.has(name));
  if (state !== 'success' && !hasCause) yield `is ${state} with no fault to explain it: ${message}`;
  for (const action of actions.filter(({ uses }) => uses === 'run')) {
    const own = executions.filter(({ step }) => step === action.name);
    if (own.length > action.attempts.length) yield `${action.name} ran with no attempt on record`;
    if (state === 'success' && action.state !== 'success') yield `succeeded without ${action.name}`;
    if (action.state !== 'success') continue;
    if (own.at(-1)?.outcome !== 'success') yield `${action.name} is a success that never happened`;
    const copies = logs.split(outputOf(name, action.name)).length - 1;
    if (copies < 1 || copies > own.length) yield `${action.name} has its output ${copies} times`;
  }
}

/** Every way in which the server's records and the ledger disagree. `logs` is by workflow. */
export function audit(ledger: Ledger, workflows, logs: Map<string, string>): string[] {
  const names = new Set(workflows.map(({ metadata }) => metadata.name));
  const attempts = new Map<string, { reported?: boolean; state: string; lateReport?: { outcome: string } }>(
    workflows
      .flatMap(({ status }) => status.actions.flatMap((action) => action.attempts))
      .map((each) => [each.id, each]),
  );
  const isKept = (id: string, success: boolean) => {
    const attempt = attempts.get(id);
    return attempt?.reported && success === ((attempt.lateReport?.outcome ?? attempt.state) === 'success');
  };
  return [
    ...ledger.surprises,
    ...[...ledger.created].filter((name) => !names.has(name)).map((name) => `${name}: has vanished`),
    ...[...ledger.stored].filter(([id, success]) => !isKept(id, success)).map(([id]) => `${id}: lost its result`),
    ...workflows.flatMap(({ metadata: { name }, status }) =>
      [...recordFaults(ledger, name, status, logs.get(name) ?? '')].map((fault) => `${name}: ${fault}`),
    ),
  ];
}
