import { inventory } from '../features/lifecycle/support.ts';
import { hardware } from '../support/records.ts';
import { mergeStatuses } from '../support/statuses.ts';
import { Site } from './engine/site.ts';
import { percentile, timed } from './engine/usage.ts';

const [MACHINES, RACKS, COUNT, ROUNDS] = [10_000, 250, 100, 7];

const disk = { size: 2 ** 40, model: 'PM9A3', rotational: false, removable: false, sectorSize: 512 };
const typical = (at: number) =>
  inventory({
    memory: (at % 3 === 0 ? 64 : 256) * 2 ** 30,
    disks: [0, 1, 2, 3].map((n) => ({
      ...disk,
      device: `/dev/nvme${n}n1`,
      serial: `S${at}-${n}`,
      wwn: `eui.${at}${n}`,
    })),
    nics: [0, 1].map((n) => ({ name: `eth${n}`, mac: '52:54:00:00:00:00', addresses: [], speed: 25_000 })),
  });

async function fill({ server }: Site) {
  for (let from = 0; from < MACHINES; from += 1000) {
    const numbers = Array.from({ length: 1000 }, (_, at) => from + at);
    await server.apply(numbers.map((at) => hardware(`node-${at}`, {}, { rack: `r${at % RACKS}`, row: `${at % 7}` })));
    await mergeStatuses(
      server,
      Object.fromEntries(numbers.map((at) => [`node-${at}`, { standing: 'accepted', inventory: typical(at) }])),
    );
  }
  await server.sql('vacuum analyze');
}

const shapes = {
  'by labels': {},
  'with preferences': { prefer: [1, 2].map((row) => ({ weight: row, selector: { row } })) },
  'with a demand on the inventory': {
    selector: { match: [{ field: 'inventory.memory', op: 'gte', value: '128GiB' }] },
  },
};

/** `npm run bench -- claims`: from the request to the answer that the claim is bound, with durable commits. */
export function run() {
  return Site.use(async (site) => {
    await fill(site);
    const { server } = site;
    let claims = 0;
    for (const [title, shape] of Object.entries(shapes)) {
      const times = [];
      for (let round = 0; round < ROUNDS; round++) {
        const metadata = { name: `claim-${claims++}` };
        await server.ok('POST', '/placement-groups', {
          metadata,
          spec: { policy: 'anti-affinity', topologyKey: 'rack' },
        });
        const spec = { count: COUNT, placementGroup: metadata.name, ...shape };
        times.push(await timed(() => server.ok('POST', '/claims', { metadata, spec })));
        const { status } = await server.ok('GET', `/placement-groups/${metadata.name}`);
        if (status.domains.length !== COUNT)
          throw new Error(`${title}: the members are in ${status.domains.length} racks`);
        // Back into the pool with no wipe, so that each round chooses among all.
        await server.sql(
          "update hardware set status = status - 'claim' where claim_id is not null; delete from claims",
        );
      }
      const figure = `median ${percentile(times, 0.5).toFixed(0)} ms, slowest ${Math.max(...times).toFixed(0)} ms`;
      console.log(`${`${COUNT} of ${MACHINES}, ${title}`.padEnd(48)}${figure}   [target: 500 ms]`);
    }
  });
}
