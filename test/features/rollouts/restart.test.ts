import { expect, it } from 'vitest';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { Crew, plain, record, register, statusOf } from '../jobs/support.ts';

const [MACHINES, LIMIT, PER_RACK, RACKS] = [200, 20, 3, 10];

// At each new workflow, PostgreSQL itself notes how many are unfinished, so that no peak can fall between two looks.
const WITNESS = `
  create table peaks (total int, in_rack int);
  create function note_peak() returns trigger language plpgsql as $$ begin
    insert into peaks
    select count(*), count(*) filter (where h.labels->'rack' = (select labels->'rack' from hardware where id = new.hardware_id))
    from assignments a join hardware h on h.id = a.hardware_id;
    return null;
  end $$;
  create trigger note_peak after insert on assignments for each row execute function note_peak()`;

it('never exceeds its limits over 200 agents, beside a second replica and with the server killed midway', async ({
  onTestFinished,
}) => {
  const server = await TestServer.start();
  const copy = await TestServer.start({ databaseUrl: server.databaseUrl, dataDir: server.dataDir });
  const crew = new Crew();
  onTestFinished(async () => {
    await crew.stop();
    await copy.stop();
    await server.stop();
  });
  const names = await register(
    server,
    'node',
    plain(MACHINES).map((_, at) => ({ rack: `r${at % RACKS}` })),
  );
  await server.sql(WITNESS);
  let killed: Promise<unknown> | undefined;
  await crew.start(server, names, () => {
    if (crew.ran.length === MACHINES / 2) killed = server.process.kill('SIGKILL');
  });
  const spec = { selector: {}, template: 'step', maxParallel: LIMIT, topologyKey: 'rack', maxPerDomain: PER_RACK };
  await server.apply([template('step', [{ name: 'step', uses: 'noop' }]), record('Rollout', 'all', spec)]);
  const watcher = server.launchCli(['rollout', 'wait', 'all']);

  await expect.poll(() => killed !== undefined, { timeout: 120_000 }).toBe(true);
  await killed;
  expect((await statusOf(copy, '/rollouts/all')).state).toBe('running');
  await server.restart();
  expect(await watcher.exited).toMatchObject({ code: 0, stdout: 'all: success; 200 of 200 succeeded\n' });

  const [peak] = await server.sql(
    'select count(*)::int as starts, max(total) as total, max(in_rack) as rack from peaks',
  );
  expect(peak).toEqual({ starts: MACHINES, total: LIMIT, rack: PER_RACK });
  expect(crew.ran.toSorted()).toEqual(names.toSorted());
}, 300_000);
