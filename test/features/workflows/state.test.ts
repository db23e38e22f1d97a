import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Outcome, Result } from '../../../src/contract/protocol/wire.ts';
import { isFinished, workflowSchema } from '../../../src/contract/schema/workflow.ts';
import { stepsOf } from '../../../src/features/templates/plan.ts';
import { dispatch, noticeBoot, recordResult } from '../../../src/features/workflows/state/agent.ts';
import { assignmentsOf } from '../../../src/features/workflows/state/assignments.ts';
import {
  agentFellSilent,
  cancel,
  expire,
  firstBootReported,
  initialStatus,
  open,
  resumePoint,
  retry,
} from '../../../src/features/workflows/state/control.ts';
import { Run } from '../../../src/features/workflows/state/run.ts';
import { plan, view } from '../../support/plans.ts';

const WORKERS = ['default', 'other'];
const settings = { seed: 20_261_225, numRuns: 250 };

const action = fc.record(
  {
    uses: fc.constantFrom('run', 'run', 'noop', 'reboot', 'await-boot'),
    retries: fc.nat(2),
    repeatable: fc.boolean(),
    if: fc.constantFrom(true, true, false),
    timeout: fc.constantFrom('10s', '5m'),
    cleanups: fc.nat(2),
  },
  { requiredKeys: ['uses'] },
);
const tasks = fc.array(fc.array(action, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 3 });

const worker = fc.constantFrom(...WORKERS);
const weighted = (weight, fields) => ({ weight, arbitrary: fc.record(fields) });
const { OUTCOME_SUCCESS, OUTCOME_FAILED, OUTCOME_TIMEOUT } = Outcome;
const event = fc.oneof(
  weighted(20, { type: fc.constant('ask'), worker }),
  weighted(16, {
    type: fc.constant('report'),
    age: fc.constantFrom(0, 0, 0, 1, 2),
    outcome: fc.constantFrom(OUTCOME_SUCCESS, OUTCOME_SUCCESS, OUTCOME_SUCCESS, OUTCOME_FAILED, OUTCOME_TIMEOUT),
  }),
  weighted(5, { type: fc.constant('restart'), worker }),
  weighted(5, { type: fc.constant('wait'), ms: fc.constantFrom(500, 3000, 11_000, 400_000) }),
  weighted(3, { type: fc.constant('firstBoot'), worker, errors: fc.constantFrom([], [], ['broken']) }),
  weighted(1, { type: fc.constant('silence'), worker }),
  weighted(1, { type: fc.constant('cancel') }),
  weighted(2, { type: fc.constant('retry'), fromStart: fc.boolean() }),
);
const events = fc.array(event, { maxLength: 60, size: 'max' });

// Every test meets the same shapes, and compiling one takes longer than its history does.
const plans = new Map<string, object>();

function planOf(shape) {
  const key = JSON.stringify(shape);
  if (!plans.has(key)) plans.set(key, compileShape(shape));
  return plans.get(key);
}

function compileShape(shape) {
  const named = (name, { cleanups = 0, ...more }) => ({
    name,
    ...more,
    with: more.uses === 'run' ? { script: 'true' } : undefined,
    ...(cleanups > 0 && {
      onFailure: Array.from({ length: cleanups }, (_, index) => named(`${name} tidy ${index}`, { uses: 'run' })),
    }),
  });
  const source = shape.map((actions, task) => ({
    name: `task ${task}`,
    worker: task === 1 ? 'other' : undefined,
    actions: actions.map((each, index) => named(`${task}.${index}`, each)),
  }));
  const machines = Object.fromEntries(WORKERS.slice(0, shape.length).map((name) => [name, view(name)]));
  return plan({ tasks: source, timeout: '10m', startTimeout: '10m' }, { machines }).plan;
}

/** A workflow driven as the engine drives it: read from its stored form, and stored again only if it says it changed. */
class World {
  now = 0;
  stored: string;
  readonly boots = { default: 0, other: 0 };
  readonly given = [];
  private attempts = 0;
  readonly loaded;

  constructor(shape) {
    const compiled = planOf(shape);
    this.loaded = { plan: compiled, steps: stepsOf(compiled), secrets: { params: {}, reportTokens: {} } };
    const run = this.run(initialStatus(compiled, { id: 't', name: 't', revision: 1 }));
    open(run);
    this.stored = JSON.stringify(run.status);
  }

  get status() {
    return JSON.parse(this.stored);
  }

  run(status = this.status) {
    return new Run(this.loaded, status, this.now, () => `attempt-${this.attempts++}`);
  }

  apply(event) {
    if (event.type === 'wait') this.now += event.ms;
    if (event.type === 'restart') this.boots[event.worker]++;
    const run = this.run();
    expire(run);
    const hardwareId = `id-${event.worker}`;
    const finished = isFinished(run.status.state);
    if (event.type === 'ask' && !finished) {
      const machine = {
        hardwareId,
        bootId: `boot-${this.boots[event.worker]}`,
        pins: [],
        disks: [],
        reportUrls: () => [],
      };
      noticeBoot(run, machine);
      const action = dispatch(run, machine);
      if (action && !this.given.some(({ attemptId }) => attemptId === action.attemptId))
        this.given.unshift({ ...action, hardwareId });
    }
    const given = this.given[event.age];
    if (given)
      recordResult(run, given.hardwareId, Result.fromPartial({ attemptId: given.attemptId, outcome: event.outcome }));
    if (event.type === 'firstBoot') firstBootReported(run, event.worker, event.errors);
    if (event.type === 'silence') agentFellSilent(run, hardwareId, 1000);
    if (event.type === 'cancel') cancel(run);
    if (event.type === 'retry' && finished && run.status.state !== 'success')
      retry(run, event.fromStart ? 0 : resumePoint(run));
    if (run.changed) this.stored = JSON.stringify(run.status);
    return run;
  }
}

/** Checks `holds` after every event of every history. */
function always(holds, history = events) {
  const property = fc.property(tasks, history, (shape, events) => {
    const world = new World(shape);
    let after = world.status;
    for (const event of events) {
      const [before, stored] = [after, world.stored];
      const run = world.apply(event);
      if (world.stored !== stored) after = world.status;
      holds({ world, event, before, after, run });
    }
  });
  fc.assert(property, settings);
}

const withoutRetry = events.map((all) => all.filter(({ type }) => type !== 'retry'));
const attemptsOf = ({ actions }) => actions.flatMap(({ attempts }) => attempts);

it('reaches every ending in these histories', () => {
  const reasons = new Set();
  always(({ after }) => reasons.add(after.reason ?? after.state));
  const expected = [
    'pending',
    'running',
    'success',
    'action-failed',
    'action-timeout',
    'workflow-timeout',
    'start-timeout',
    'agent-silent',
    'machine-restarted',
    'cancelled',
  ];
  expect(reasons).toEqual(new Set(expected));
});

it('stores every change, in the shape that the schema promises', () => {
  always(({ world, run, after }) => {
    expect(JSON.stringify(run.status)).toBe(world.stored);
    expect(workflowSchema.status.safeParse(after).error).toBeUndefined();
  });
});

it('changes nothing when a message comes twice', () => {
  always(({ world, event }) => {
    if (['wait', 'restart', 'retry', 'firstBoot'].includes(event.type)) return;
    const { stored } = world;
    world.apply(event);
    expect(world.stored).toBe(stored);
  });
});

it('runs one action at a time, and none while an earlier one is open', () => {
  always(({ after }) => {
    const running = after.actions.flatMap(({ attempts }, index) =>
      attempts.filter(({ state }) => state === 'running').map(() => index),
    );
    const firstOpen = after.actions.findIndex(({ state }) => state === 'pending' || state === 'running');
    expect(running).toEqual(running.length > 0 ? [firstOpen] : []);
  });
});

it('starts an action again only for one of its retries, or after a restart if it is repeatable', () => {
  always(({ world, after }) => {
    for (const [index, { attempts }] of after.actions.entries()) {
      const { retries, repeatable } = world.loaded.steps[index].action;
      const earlier = attempts.slice(0, -1).map(({ state }) => state);
      const allowed = ['failed', 'timeout', ...(repeatable ? ['interrupted'] : [])];
      expect(earlier.filter((state) => !allowed.includes(state))).toEqual([]);
      expect(earlier.filter((state) => state !== 'interrupted').length).toBeLessThanOrEqual(retries);
    }
  }, withoutRetry);
});

it('never changes how an attempt or a workflow ended, except that a retry opens the workflow', () => {
  always(({ event, before, after }) => {
    const now = new Map(attemptsOf(after).map(({ id, state }) => [id, state]));
    for (const { id, state } of attemptsOf(before)) if (state !== 'running') expect(now.get(id)).toBe(state);
    if (!isFinished(before.state) || event.type === 'retry') return;
    expect([after.state, after.message, attemptsOf(after).length]).toEqual([
      before.state,
      before.message,
      attemptsOf(before).length,
    ]);
  });
});

it('succeeds only when every action that should run has, and gives a reason for every other ending', () => {
  always(({ world, after }) => {
    if (!isFinished(after.state)) return;
    const due = after.actions.filter(({ cleanup }, index) => !cleanup && world.loaded.steps[index].action.if !== false);
    if (after.state === 'success')
      expect(due.map(({ attempts }) => attempts.at(-1)?.state)).toEqual(due.map(() => 'success'));
    else expect(after.reason).toBeDefined();
  });
});

it('admits a disk write from the dispatch of a script on', () => {
  always(({ world, after }) => expect(after.diskWritten).toBe(world.given.some(({ uses }) => uses === 'run')));
});

it('holds its machines with a deadline ahead until it ends, and ends with nothing but time', () => {
  always(({ world, after }) => {
    const assignments = assignmentsOf(world.run());
    expect(assignments).toHaveLength(isFinished(after.state) ? 0 : Object.keys(after.workers).length);
    for (const { due_at } of assignments) expect(Date.parse(due_at)).toBeGreaterThan(world.now);
    const later = new Run(world.loaded, world.status, world.now + 600_000, () => 'late');
    expire(later);
    expect(isFinished(later.status.state)).toBe(true);
  });
});
