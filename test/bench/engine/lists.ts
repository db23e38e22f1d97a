import { until } from '../../../src/apps/lab/until.ts';
import { seeded } from '../../support/random.ts';
import { macFor, template } from '../../support/records.ts';
import type { Site } from './site.ts';
import { spread, timed } from './usage.ts';

const MACHINES = 100_000;
const WORKFLOWS = 1_000_000;
const REQUESTS = 300;
/** Clear of the MACs that other machines of the run have. */
const FIRST_MAC = 0x1000000;

/** Copies of one real machine and one real finished workflow, because a million real runs would take an hour. */
async function fill(site: Site) {
  const { server } = site;
  await server.apply([
    template(
      'steps',
      ['write', 'seed', 'boot entry', 'restart'].map((name) => ({ name, uses: 'noop' })),
    ),
  ]);
  const [name] = await site.addMachines(1);
  await site.createWorkflow('steps', name);
  await until('the workflow', 60, async () => (await site.count('success')) || undefined);
  await server.sql(`
    set synchronous_commit = off;
    create temporary table copies as
      select n, gen_random_uuid() as id, '52:54' || regexp_replace(lpad(to_hex(${FIRST_MAC} + n), 8, '0'), '..', ':\\&', 'g') as mac
      from generate_series(0, ${MACHINES - 1}) n;
    insert into hardware (id, name, labels, spec, status)
      select c.id, 'copy-' || n, jsonb_build_object('rack', 'r' || n / 40, 'role', 'role' || n % 3),
        jsonb_set(h.spec::jsonb, '{interfaces,0,mac}', to_jsonb(mac))::json, h.status from copies c, hardware h;
    insert into hardware_identifiers (value, type, hardware_id) select mac, 'mac', id from copies;
    insert into observations (hardware_id, observed) select c.id, observed from copies c, observations;
    insert into workflows (id, name, spec, status, state, template_id, template_revision, hardware_ids, plan)
      select gen_random_uuid(), 'copy-' || round || '-' || n, w.spec, w.status, case when n % 1000 = 0 then 'failed' else w.state end,
        w.template_id, w.template_revision, array[c.id], w.plan
      from generate_series(1, ${WORKFLOWS / MACHINES}) round, copies c, workflows w`);
  await server.sql('vacuum analyze');
  await server.sql('checkpoint');
}

export async function lists(site: Site, report) {
  await fill(site);
  const random = seeded(1);
  const below = (limit) => Math.floor(random.between(0, limit));
  const paths = {
    'Look-up by MAC': () => `/hardware?mac=${macFor(FIRST_MAC + below(MACHINES))}`,
    'A page of 100 machines': () => `/hardware?after=copy-${below(9000)}`,
    '  by a rare label': () => `/hardware?selector=rack=r${below(MACHINES / 40)}`,
    '  by a common label': () => `/hardware?selector=role=role1&after=copy-${below(9000)}`,
    'A page of 100 workflows': () => `/workflows?after=${200 + below(WORKFLOWS - 200)}`,
    '  by a rare state': () => '/workflows?state=failed',
    '  of one machine': () => `/workflows?hardware=copy-${below(MACHINES)}`,
  };
  for (const [title, path] of Object.entries(paths)) {
    const times = [];
    for (let count = 0; count < REQUESTS; count++) {
      const request = async () => {
        if ((await site.server.ok('GET', path())).items.length === 0) throw new Error(`${title}: an empty page`);
      };
      times.push(await timed(request));
    }
    report(title, spread(times), 'p99 50 ms');
  }
}
