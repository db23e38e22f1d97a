import { afterAll, afterEach, beforeAll, describe, it } from 'vitest';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { GATE, scenario, states } from '../../support/workflows.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: ['--output-limit', '256KiB'] });
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const mark = (name, more) => script(name, `echo ${name} >> $SCRATCH.ran`, more);
const held = (name, more) =>
  script(name, `echo ${name} >> $SCRATCH.ran; ${GATE}; echo ${name}-end >> $SCRATCH.ran`, more);

describe('a workflow', () => {
  it('shows the same state in get, list and events at each step', async ({ expect }) => {
    const run = await scenario(server, [held('a')]);
    const expectState = async (state, lastEvent, { name, status } = run) => {
      await expect.poll(async () => (await status()).state).toBe(state);
      expect((await server.ok('GET', `/workflows?hardware=${name}&state=${state}`)).items).toHaveLength(1);
      expect((await server.ok('GET', `/events?kind=Workflow&name=${name}`)).items.at(-1).type).toBe(lastEvent);
      expect((await server.cli(['workflow', 'list', '--hardware', name])).stdout).toMatch(
        new RegExp(` ${state} +\\d/1 `),
      );
    };
    await expectState('pending', 'created');
    await run.agent();
    await expectState('running', 'action-started');
    expect((await run.machine()).workflow).toBe(run.name);
    run.open();
    await expectState('success', 'success');
    expect((await run.machine()).workflow).toBeUndefined();

    const failing = await scenario(server, [script('a', 'false')]);
    await failing.agent();
    await expectState('failed', 'failed', failing);
  });

  it('passes outputs on as values, and skips by them', async ({ expect }) => {
    const run = await scenario(server, [
      script('look', { literal: 'echo "v={{workflow.name}} a=b" >> $INGOT_OUTPUT; echo go=false >> $INGOT_OUTPUT' }),
      mark('skipped', { if: '{{outputs.look.go}}' }),
      { name: 'use', uses: 'run', with: { script: 'echo "$V" >> $SCRATCH.ran', env: { V: '{{outputs.look.v}}' } } },
      script('missing', 'echo {{outputs.look.vv}}'),
    ]);
    await run.agent();
    const status = await run.ended();
    expect(states(status)).toEqual(['success', 'skipped', 'success', 'failed']);
    expect(run.read('ran')).toBe('{{workflow.name}} a=b\n');
    expect(status.message).toContain('outputs.look.vv has no value. Did you mean "v"?');
  });

  it('retries with a growing pause, and repeats no earlier action', async ({ expect }) => {
    const flaky = script('flaky', 'echo x >> $SCRATCH.tries; [ $(wc -l < $SCRATCH.tries) = 3 ] || exit 7', {
      retries: 5,
      backoff: '200ms',
    });
    const run = await scenario(server, [mark('first'), flaky]);
    await run.agent();
    const { state, actions } = await run.ended();
    const { attempts } = actions[1];
    expect([state, run.read('ran'), attempts.map(({ exitCode }) => exitCode)]).toEqual([
      'success',
      'first\n',
      [7, 7, 0],
    ]);
    expect(Date.parse(attempts[2].startedAt) - Date.parse(attempts[1].finishedAt)).toBeGreaterThanOrEqual(400);
  });

  it('cleans up after a failure alone, and keeps the evidence when the machine is gone', async ({ expect }) => {
    const run = await scenario(server, [
      mark('fine', { onFailure: [mark('unneeded')] }),
      script('bad', 'seq 200; exit 3', { onFailure: [script('also bad', 'exit 9'), mark('tidy')] }),
      mark('never'),
    ]);
    const agent = await run.agent();
    const status = await run.ended();
    await agent.kill('SIGKILL');
    expect(states(status)).toEqual(['success', 'skipped', 'failed', 'failed', 'success', 'skipped']);
    expect(status).toMatchObject({
      state: 'failed',
      reason: 'action-failed',
      message: expect.stringMatching(/"bad".*code 3/),
    });
    expect(status.actions[2].attempts[0]).toMatchObject({ exitCode: 3, durationMs: expect.any(Number) });
    expect((await server.cli(['workflow', 'get', run.name])).stdout).toMatch(/main +bad +run +failed +1 +\S+ +3 /);
    expect(await run.logs()).toContain(`==> main / bad\n${Array.from({ length: 200 }, (_, i) => i + 1).join('\n')}\n`);
  });

  it('keeps the head and the tail of a flood of output', async ({ expect }) => {
    const run = await scenario(server, [script('flood', 'echo first; yes größe | head -c 20000000; echo; echo last')]);
    await run.agent();
    await run.ended();
    const logs = await run.logs();
    expect(logs).toMatch(/^==> main \/ flood\nfirst\n.*MiB of output left out.*\nlast\n$/s);
    expect(Buffer.byteLength(logs)).toBeGreaterThan(250 * 1024);
    expect(Buffer.byteLength(logs)).toBeLessThan(400 * 1024);
    // Only a character that the cut itself splits may be lost.
    expect(logs.split('\ufffd').length).toBeLessThanOrEqual(3);
  });

  it('masks a secret in the record, the output and the events, and gives it to the action', async ({ expect }) => {
    const leak = {
      name: 'leak',
      uses: 'run',
      with: { script: 'echo "$S" | tee $SCRATCH.got; echo "o=$S" >> $INGOT_OUTPUT', env: { S: '{{params.s}}' } },
    };
    const run = await scenario(server, [leak], {
      template: { parameters: { s: { secret: true } } },
      workflow: { params: { s: 'marker-secret' } },
    });
    const agent = await run.agent();
    await run.ended();
    expect(run.read('got')).toBe('marker-secret\n');
    const shown = [
      await run.logs(),
      (await server.api('GET', `/workflows/${run.name}`)).text,
      (await server.api('GET', '/events')).text,
    ];
    expect(shown.join() + agent.printed.stdout + server.process.printed.stderr).not.toContain('marker-secret');
  });

  // A notification in PostgreSQL holds 8,000 bytes.
  it.for([7999, 8001, 256 * 1024])(
    'carries %i bytes of multibyte text to the agent, and tells a watcher',
    async (bytes, { expect }) => {
      const line = 'größe ☃ <<&"\'=\n';
      const size = Buffer.byteLength(line);
      const text = 'x'.repeat(bytes % size) + line.repeat(Math.floor(bytes / size));
      const events = server.client.lines('/workflows', { query: { watch: true } });
      const until = async (isIt) => {
        while (!isIt((await events.next()).value));
      };
      await until(({ type }) => type === 'synced');
      const run = await scenario(server, [script('big', `cat > $SCRATCH.big <<'EOF'\n${text}EOF\n${GATE}`)], {
        hardware: { netboot: { script: `#!ipxe\n${'#☃'.repeat(16 * 1024)}` } },
      });
      const sees = (state) =>
        until(({ record }) => record?.metadata.name === run.name && record.status.state === state);
      await sees('pending');
      await run.agent();
      await sees('running');
      run.open();
      await sees('success');
      await events.return();
      expect(run.read('big') === text).toBe(true);
    },
  );

  it('reboots into the agent in the middle, and ends with a reboot that blocks no later workflow', async ({
    expect,
  }) => {
    const run = await scenario(server, [
      { name: 'again', uses: 'reboot' },
      mark('after'),
      { name: 'leave', uses: 'reboot' },
    ]);
    expect((await (await run.agent()).exited).code).toBe(0);
    expect(await run.status()).toMatchObject({
      state: 'running',
      message: expect.stringContaining('to come back into the agent'),
    });
    expect(
      await server.sql('select boots_agent from assignments join hardware on id = hardware_id where name = $1', [
        run.name,
      ]),
    ).toEqual([{ boots_agent: true }]);
    await (await run.agent()).exited;
    expect([(await run.status()).state, run.read('ran')]).toEqual(['success', 'after\n']);
    await run.agent();
    expect((await server.cli(['workflow', 'create', '-t', 'hello', '-r', run.name, '--wait'])).code).toBe(0);
  });

  it('takes turns across machines, and holds them all', async ({ expect }) => {
    const step = (name, worker, text) => ({ name, worker, actions: [script(name, text)] });
    const tasks = [
      step('serve', 'storage', 'echo "at=$INGOT_HARDWARE" >> $INGOT_OUTPUT'),
      step('use', undefined, 'echo "$INGOT_HARDWARE uses {{outputs.serve.at}} {{workers.storage.name}}"'),
    ];
    await server.apply([
      hardware('app'),
      hardware('nas'),
      template('pair', [], { tasks }),
      workflow('pair', { template: 'pair', hardware: 'app', workers: { storage: 'nas' } }),
    ]);
    expect(
      (await server.api('POST', '/workflows', { spec: { template: 'hello', hardware: 'nas' } })).body.message,
    ).toBe('nas has an unfinished workflow, pair');
    await (await server.startAgent('app')).said(/connected/);
    await server.startAgent('nas');
    expect((await server.cli(['workflow', 'logs', '-f', 'pair'])).stdout).toContain('app uses nas nas\n');
  });
});

describe('cancel and retry', () => {
  it('stops the running action, runs nothing more, and says that a disk may be written', async ({ expect }) => {
    const run = await scenario(server, [held('long', { onFailure: [mark('tidy')] }), mark('never')]);
    await run.agent();
    await expect.poll(() => run.read('ran')).toBe('long\n');
    expect((await server.cli(['workflow', 'cancel', run.name])).stdout).toContain(
      `a disk of ${run.name} may have been written`,
    );
    await expect.poll(async () => (await run.status()).actions[0].attempts[0].lateReport?.outcome).toBe('stopped');
    expect(states(await run.status())).toEqual(['cancelled', 'skipped', 'skipped']);
    expect(run.read('ran')).toBe('long\n');
  });

  it('gives no new work to a machine until its cancelled action has stopped', async ({ expect }) => {
    const run = await scenario(server, [held('long')]);
    const agent = await run.agent();
    await expect.poll(() => run.read('ran')).toBe('long\n');
    agent.child.kill('SIGSTOP');
    await server.ok('POST', `/workflows/${run.name}/cancel`);
    const { metadata } = await server.ok('POST', '/workflows', { spec: { template: 'hello', hardware: run.name } });
    const next = async () => (await server.ok('GET', `/workflows/${metadata.name}`)).status;
    agent.child.kill('SIGCONT');
    await expect.poll(async () => (await next()).state).toBe('success');
    expect((await next()).startedAt >= (await run.status()).actions[0].attempts[0].lateReport.at).toBe(true);
  });

  it('disarms a workflow that has not started', async ({ expect }) => {
    const run = await scenario(server, [mark('never')]);
    expect((await server.ok('POST', `/workflows/${run.name}/cancel`)).status).toMatchObject({
      diskWritten: false,
      message: 'cancelled; no disk was written',
    });
    expect(
      await server.sql('select from assignments join hardware on id = hardware_id where name = $1', [run.name]),
    ).toEqual([]);
  });

  it('retries from the failed action or from the start, in the same record', async ({ expect }) => {
    const run = await scenario(server, [mark('one'), script('two', 'test -e $SCRATCH.gate')]);
    await run.agent();
    const retried = async (body) => {
      await server.ok('POST', `/workflows/${run.name}/retry`, body);
      return run.ended();
    };
    await run.ended();
    await retried();
    expect(run.read('ran')).toBe('one\n');
    run.open();
    const status = await retried({ fromStart: true });
    expect([status.state, run.read('ran'), status.actions.map(({ attempts }) => attempts.length)]).toEqual([
      'success',
      'one\none\n',
      [2, 3],
    ]);
    for (const verb of ['retry', 'cancel'])
      expect((await server.api('POST', `/workflows/${run.name}/${verb}`)).status).toBe(409);
  });

  it('refuses to go on from the middle once another workflow has written to the machine', async ({ expect }) => {
    const run = await scenario(server, [mark('one'), script('two', 'false')]);
    await run.agent();
    await run.ended();
    const other = await server.cli([
      'workflow',
      'create',
      '-t',
      run.name,
      '-r',
      run.name,
      '--name',
      'overtaker',
      '--wait',
    ]);
    expect(other.code).toBe(1);
    expect((await server.api('POST', `/workflows/${run.name}/retry`)).body.message).toContain(
      'overtaker has written to this machine since',
    );
  });
});

describe('creating', () => {
  it('gives one workflow for one idempotency key, and one of several racers', async ({ expect }) => {
    await server.apply([hardware('once'), hardware('raced')]);
    const create = (name, headers) =>
      server.api('POST', '/workflows', { spec: { template: 'hello', hardware: name } }, headers);
    const repeats = await Promise.all([1, 2, 3, 4].map(() => create('once', { 'idempotency-key': 'k' })));
    expect(repeats.map(({ body }) => body.metadata.id)).toEqual(Array(4).fill(repeats[0].body.metadata.id));
    expect((await create('raced', { 'idempotency-key': 'k' })).body.message).toContain(
      'was used for a different request',
    );
    const racers = await Promise.all([1, 2, 3, 4].map(() => create('raced')));
    expect(racers.map(({ status }) => status).sort()).toEqual([201, 409, 409, 409]);
  });

  it('is refused on a protected machine, also when the protection came after the workflow', async ({ expect }) => {
    const run = await scenario(server, [mark('never')]);
    await server.ok('POST', `/hardware/${run.name}/protect`);
    await run.agent();
    expect(await run.ended()).toMatchObject({ state: 'failed', reason: 'refused', diskWritten: false });
    const again = await server.api('POST', '/workflows', {
      spec: { template: 'hello', hardware: run.name, reinstall: true },
    });
    expect(again.body.message).toBe(`${run.name} is protected`);
  });

  it('takes the same workflow again without running it again, and no other spec', async ({ expect }) => {
    const run = await scenario(server, [mark('a')]);
    const again = (spec) =>
      server.api('POST', '/apply', workflow(run.name, { template: run.name, hardware: run.name, ...spec }));
    expect((await again()).body.items[0].result).toBe('unchanged');
    expect((await again({ timeout: '1m' })).body.message).toContain('a spec never changes');
  });
});
