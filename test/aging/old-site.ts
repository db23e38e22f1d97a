import pg from 'pg';
import { until } from '../../src/apps/lab/until.ts';
import { disk, inventory } from '../features/lifecycle/support.ts';
import { hardware, template, workflow } from '../support/records.ts';
import type { TestServer } from '../support/server.ts';
import { simulateAgent } from '../support/simulated-agent.ts';

export const RACK_SIZE = 40;
export const machineName = (number: number) => `m-${String(number).padStart(6, '0')}`;

/** Runs the one real workflow that `fillSite` copies, because a million real runs would take an hour. */
export async function runSeed(server: TestServer) {
  const actions = ['write', 'seed', 'boot entry', 'restart'].map((name) => ({ name, uses: 'noop' }));
  await server.apply([
    hardware('seed'),
    template('seed', actions),
    workflow('seed', { template: 'seed', hardware: 'seed' }),
  ]);
  const agent = simulateAgent(await server.agentEnv('seed'));
  const hasEnded = async () => (await server.ok('GET', '/workflows/seed')).status.state === 'success' || undefined;
  await until('the workflow', 60, hasEnded).finally(() => agent.powerOff());
}

const INVENTORY = JSON.stringify(inventory({ disks: [0, 1].map((n) => disk(`/dev/nvme${n}n1`, `S${n}`)) }));
const DONE = `"id": "1", "reason": "accept", "state": "done", "result": "full", "requestedAt": "2020-01-01T00:00:00.000Z"`;
const ERASURE = `"device": "/dev/sda", "wwn": "", "method": "zero", "at": "2020-01-01T00:00:00.000Z", "workflow": "wipe"`;

/** Machine `n` has the MAC `simulatedMac(n)`, and a static address in 198.18.0.0/15. */
const machines = (count: number) => `
  create temporary table copies as
    select n, gen_random_uuid() as id, 'm-' || lpad(n::text, 6, '0') as name, inet '198.18.1.0' + n as address,
      '02:00' || regexp_replace(lpad(to_hex(n), 8, '0'), '..', ':\\&', 'g') as mac,
      case when n % 5 = 1 then md5((n / 50)::text)::uuid end as claim_id, 'c-' || n / 50 as claim
    from generate_series(0, ${count - 1}) n;
  analyze copies;
  insert into hardware (id, name, labels, spec, status)
    select id, name, jsonb_build_object('site', 'a', 'rack', 'r' || n / ${RACK_SIZE}, 'role', 'role' || n % 3, 'part', (n % 5)::text),
      json_build_object('arch', 'x86_64', 'interfaces', json_build_array(json_build_object('mac', mac, 'address', host(address) || '/15'))),
      jsonb_strip_nulls('{"standing": "accepted", "wipe": {${DONE}}}' || jsonb_build_object(
        'erasures', jsonb_build_array('{${ERASURE}}' || jsonb_build_object('serial', 'S' || n)),
        'claim', case when claim_id is not null then jsonb_build_object('id', claim_id, 'name', claim) end,
        'takenBy', case when n % 5 > 1 then 'workflow install' end))
    from copies;
  insert into claims (id, name, spec, status)
    select claim_id, claim, json_build_object('count', count(*)), jsonb_build_object(
      'state', 'bound', 'message', format('has its %s machines', count(*)), 'members', jsonb_agg(jsonb_build_object(
        'index', n % 50 / 5, 'hardware', name, 'hardwareId', id, 'state', 'bound', 'address', host(address), 'providerId', id) order by n))
    from copies where claim_id is not null group by 1, 2;
  insert into hardware_identifiers select mac, 'mac', id from copies union all select host(address), 'ip', id from copies;
  insert into observations (hardware_id, observed) select id, '{"inventory": ${INVENTORY}}' from copies;
  insert into agents (hardware_id, boot_id, version) select id, 'boot', '1' from copies;
  insert into boot_timeline (mac, known, at, stage, outcome, message)
    select mac, true, now(), 'dhcp', 'address-leased', 'leased' from copies, generate_series(1, 3) order by n;`;

/** They are spread evenly over the year up to yesterday. */
const history = (count: number, rounds: number) => `
  insert into workflows (id, name, spec, status, state, template_id, template_revision, hardware_ids, plan, created_at, updated_at)
    select gen_random_uuid(), c.name || '-' || round, w.spec,
      case when state_now = 'failed' then replace(w.status::text, '"success"', '"failed"')::json else w.status end,
      state_now, w.template_id, w.template_revision, array[c.id], w.plan, at, at
    from workflows w, generate_series(0, ${rounds - 1}) round, lateral (select * from copies where round >= 0 offset 0) c,
      lateral (select now() - interval '366 days' + (round * ${count} + n) * interval '365 days' / ${count * rounds} as at,
        case when n % 1000 = 2 or round < ${rounds - 1} and (n + round) % 20 = 0 then 'failed' else 'success' end as state_now) x
    where w.name = 'seed';
  insert into events (at, kind, record_id, name, type, message)
    select created_at, 'Workflow', id, name, state, state from workflows where name <> 'seed';
  insert into audit (at, actor, role, address, request_id, method, path, status, records)
    select now() - interval '366 days' + n * interval '365 days' / ${count}, 'admin', 'admin', '::1', n, 'POST', '/api/v1/apply', 200,
      jsonb_build_array(jsonb_build_object('kind', 'Hardware', 'name', name)) from copies;`;

/** It is quicker to make these once at the end than to keep them up row by row. */
const INDEXES = `
  select format('drop index %s', indexrelid::regclass) as drop, pg_get_indexdef(indexrelid) as create from pg_index
  where indrelid = any('{workflows,events,audit}'::regclass[]) and not indisunique
  union all
  select format('alter table workflows drop constraint %I', conname),
    format('alter table workflows add constraint %I %s', conname, pg_get_constraintdef(oid))
  from pg_constraint where conrelid = 'workflows'::regclass and contype in ('f', 'u')`;

/**
 * Adds machines in racks, with `rounds` finished workflows each. Of the label `part`, 0 is available, 1 is in claims of
 * ten, and the rest is in use. One old workflow in twenty has failed, and the last one of one machine in a thousand.
 */
export async function fillSite(url: string, count: number, rounds: number) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    await client.query(
      "set synchronous_commit = off; set work_mem = '256MB'; set maintenance_work_mem = '256MB'; begin",
    );
    const { rows: indexes } = await client.query(INDEXES);
    for (const index of indexes) await client.query(index.drop);
    await client.query(`delete from audit; ${machines(count)} ${history(count, rounds)}`);
    for (const index of indexes) await client.query(index.create);
    await client.query('commit');
    await client.query('vacuum analyze');
  } finally {
    await client.end();
  }
}
