import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { changeSincePlan } from '../../../src/features/templates/outdated.ts';
import { stepsOf } from '../../../src/features/templates/plan.ts';
import { PLAN_VERSION } from '../../../src/features/workflows/plan-versions.ts';
import { newRun } from '../../../src/features/workflows/runs.ts';
import { assignmentsOf } from '../../../src/features/workflows/state/assignments.ts';
import { cancel, expire, initialStatus, open } from '../../../src/features/workflows/state/control.ts';
import { concealPlan, revealPlan } from '../../../src/features/workflows/stored-plan.ts';
import { MissingKey } from '../../../src/platform/db/errors.ts';
import { view } from '../../support/plans.ts';
import { hardware, script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';

describe('a plan with no version', () => {
  const files = (name: string) => ({ userData: `#!/bin/sh\necho ${name}`, metaData: '', networkConfig: '' });
  const action = (name: string, uses: string, more = {}) => ({ name, uses, timeout: '1m', ...more });
  const [first, second] = [view('first'), view('second')];
  const header = { workflow: { id: 'w-id', name: 'w' }, timeout: '1h', startTimeout: '1h' };

  /** As it is stored with its private parts taken out, and those in their stored order. */
  const encrypted = () => ({
    ...header,
    workers: { default: { machine: first }, other: { machine: second } },
    uses: { default: ['bmc'], other: [] },
    tasks: [
      {
        name: 'main',
        worker: 'default',
        actions: [
          action('a', 'run', { onFailure: [action('b', 'run')] }),
          action('up', 'await-boot', { with: { port: 22 }, deferred: [] }),
        ],
      },
    ],
  });
  const deferred = [{ path: ['script'], source: '{{params.key}}' }];
  const source = { userData: '{{params.key}}' };
  const values = [{ word: 'x' }, source, files('1'), files('2'), { script: 'a' }, deferred, { script: 'b' }, []];

  it('has each encrypted part in its new place, and is stored again in the same order', () => {
    const plan = revealPlan({ plan: encrypted(), secrets: { plan: values } });
    expect(plan).toMatchObject({
      params: { word: 'x' },
      firstBoot: { format: 'cloud-init', deferred: source },
      workers: {
        default: { facts: ['bmc'], firstBootFiles: files('1') },
        other: { facts: [], firstBootFiles: files('2') },
      },
    });
    expect(stepsOf(plan).map(({ action }) => action.with)).toEqual([{ script: 'a' }, { script: 'b' }, { port: 22 }]);
    const stored = concealPlan(plan, {});
    expect(stored).toMatchObject({ plan: { version: PLAN_VERSION }, secrets: { plan: values } });
    expect(JSON.stringify(stored.plan)).not.toMatch(/echo|params|script/);
    expect(revealPlan(stored)).toEqual(plan);
  });

  it.each([
    ['cancelled', cancel],
    ['timeout', expire],
  ])('ends as %s without the key', (state, end) => {
    const secrets = {
      get plan() {
        throw new MissingKey('no key');
      },
    };
    const plan = revealPlan({ plan: encrypted(), secrets });
    const loaded = { plan, steps: stepsOf(plan), secrets };
    const run = newRun(loaded, initialStatus(plan, {}), new Date(0));
    open(run);
    expect(assignmentsOf(run)).toHaveLength(2);
    const later = newRun(loaded, run.status, new Date(7_200_000));
    end(later);
    expect(later.status.state).toBe(state);
    expect(() => plan.params).toThrow(MissingKey);
  });

  it('of Ingot 0.1.0 gets a network, and is outdated by any fact but its Network and its BMC', () => {
    const { network, ...machine } = first;
    const workers = { default: { machine, cloudInit: files('1') } };
    const plan = revealPlan({ plan: { ...header, params: {}, workers, tasks: [] }, secrets: {} });
    expect(plan.workers.default).toMatchObject({ machine: { network }, firstBootFiles: files('1') });
    expect(changeSincePlan(plan, 'default', { ...first, network: [], bmc: { address: 'ipmi://a' } })).toBeUndefined();
    expect(changeSincePlan(plan, 'default', { ...first, hostname: 'b' })).toBe('its hostname (first, now b)');
  });
});

describe('a plan of a newer version', () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await TestServer.start();
  });
  afterAll(() => server?.stop());

  it('is neither run nor changed, and holds up no other workflow', async () => {
    const mark = [script('mark', 'echo ran >$SCRATCH.ran')];
    const [newer, known] = [await scenario(server, mark), await scenario(server, mark)];
    await server.process.kill();
    await server.sql(
      "update workflows set plan = json_build_object('version', $2::int, 'workflow', plan->'workflow') where name = $1",
      [newer.name, PLAN_VERSION + 1],
    );
    // Both are due at once, so they come in one batch.
    await server.sql(`update workflows set status = status::jsonb || '{"startBy": "2000-01-01T00:00:00.000Z"}'`);
    await server.sql('update assignments set due_at = now()');
    const row = () => server.sql('select * from workflows where name = $1', [newer.name]);
    const before = await row();
    await server.restart();
    expect(await known.ended()).toMatchObject({ state: 'timeout', reason: 'start-timeout' });

    const refusal = `a newer Ingot has planned ${newer.name}. Upgrade this replica too`;
    expect((await server.api('POST', `/workflows/${newer.name}/cancel`, {})).text).toContain(refusal);
    expect((await server.api('DELETE', `/workflows/${newer.name}`)).text).toContain(refusal);
    const { spec } = await server.ok('GET', `/hardware/${newer.name}`);
    await server.apply([hardware(newer.name, { ...spec, hostname: 'other' })]);
    const agent = await newer.agent();
    await expect.poll(() => agent.printed.stdout + agent.printed.stderr).toContain(refusal);
    expect(newer.read('ran')).toBe('');
    expect(await row()).toEqual(before);
  });
});
