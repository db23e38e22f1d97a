import { setTimeout as sleep } from 'node:timers/promises';
import { machineName } from '../../aging/old-site.ts';
import { cpuSeconds, timed } from '../engine/usage.ts';
import { perfdhcp } from '../netboot/perfdhcp.ts';
import { listPaths } from './lists.ts';
import type { OldSite } from './site.ts';

/** `sample` gives milliseconds, and throws if the answer is wrong. */
export interface Measurement {
  title: string;
  samples: number;
  sample(old: OldSite): Promise<number>;
}

function check(isRight: boolean, answer: unknown) {
  if (!isRight) throw new Error(`A wrong answer: ${JSON.stringify(answer).slice(0, 500)}`);
}

const call = ({ site }: OldSite, method: string, path: string, body?: object) => {
  const [route, query] = path.split('?');
  return site.client.request(method, route, { body, query: Object.fromEntries(new URLSearchParams(query)) });
};

const paths = new Map<number, ReturnType<typeof listPaths>>();

const lists = Object.keys(listPaths(0)).map((title) => ({
  title,
  samples: 31,
  sample(old: OldSite) {
    if (!paths.has(old.machines)) paths.set(old.machines, listPaths(old.machines));
    return timed(async () => {
      const page = await call(old, 'GET', paths.get(old.machines)[title]());
      check(page.items.length > 0, page);
    });
  },
}));

let claimCount = 0;

async function withClaim<T>(
  old: OldSite,
  spec: object,
  policy: string | undefined,
  work: (claim, ms: number) => Promise<T>,
) {
  const metadata = { name: `bench-${claimCount++}` };
  if (policy) await call(old, 'POST', '/placement-groups', { metadata, spec: { policy, topologyKey: 'rack' } });
  const began = performance.now();
  const claim = await call(old, 'POST', '/claims', {
    metadata,
    spec: { ...spec, placementGroup: policy && metadata.name },
  });
  const result = await work(claim, performance.now() - began);
  // Back into the pool with no wipe, so that each sample chooses among all.
  const { id } = claim.metadata;
  await old.site.server.sql(
    `delete from claims where id = '${id}'; update hardware set status = status - 'claim' where claim_id = '${id}'`,
  );
  return result;
}

const claim = (title: string, state: string, spec: object, policy?: string): Measurement => ({
  title,
  samples: 9,
  sample: (old) =>
    withClaim(old, { count: 5, ...spec }, policy, async ({ status }, ms) => {
      check(status.state === state, status);
      return ms;
    }),
});

const memory = (value: string) => ({ match: [{ field: 'inventory.memory', op: 'gte', value }] });

/** Each change may be the one that the claim waits for. */
const whilePending: Measurement = {
  title: '  CPU a second, while labels change',
  samples: 3,
  sample: (old) =>
    withClaim(old, { count: 5, selector: { part: '2' } }, undefined, async () => {
      const cpu = () => cpuSeconds(old.postgresPid) + cpuSeconds(old.site.server.process.child.pid);
      const before = cpu();
      const ms = await timed(async () => {
        for (let change = 0; change < 15; change++) {
          const label = call(old, 'POST', `/hardware/${machineName(change)}/label`, { set: { turn: `${claimCount}` } });
          await Promise.all([label, sleep(200)]);
        }
      });
      return ((cpu() - before) * 1e6) / ms;
    }),
};

const claims = [
  claim('A claim of 5 binds', 'bound', { selector: { role: 'role1' } }),
  claim('  with a preference', 'bound', { prefer: [{ selector: { rack: 'r20' } }] }),
  claim('  with a demand on the inventory', 'bound', { selector: memory('1GiB') }),
  claim('  in 5 racks', 'bound', {}, 'anti-affinity'),
  claim('  in one rack', 'bound', {}, 'affinity'),
  claim('A claim stays pending: all are in use', 'pending', { selector: { part: '2' } }),
  claim('  for a misspelt label', 'pending', { selector: { site: 'a', rack: 'none' } }),
  claim('  for a demand that none meets', 'pending', { selector: memory('1TiB') }),
  whilePending,
];

const exchange = (title: string, first: (old: OldSite) => number): Measurement => ({
  title,
  samples: 3,
  async sample(old) {
    const { discovers, acks, output } = await perfdhcp(
      old.clients,
      first(old),
      `-R ${old.machines / 2} -r 100 -p 2 -d 5 -W 1000000`,
    );
    check(acks > discovers / 2, output);
    return [...output.matchAll(/^avg delay: ([\d.]+) ms/gm)].reduce((sum, [, ms]) => sum + Number(ms), 0);
  },
});

let floods = 0;
const dhcp = [
  exchange('A DHCP exchange, for a known machine', ({ machines }) => Math.floor((Math.random() * machines) / 2)),
  exchange('  from the pool', () => (1 << 24) + 1000 * floods++),
];

const metrics: Measurement = {
  title: '/metrics',
  samples: 11,
  async sample({ site, machines }) {
    // An answer is cached for a second, and the other site waits half of that.
    await sleep(550);
    return timed(async () => {
      const text = await (await fetch(`${site.client.url}/metrics`)).text();
      check(
        text.includes(`ingot_hardware{phase="available"} ${machines / 5}\n`) && text.includes('ingot_database_up 1'),
        text,
      );
    });
  },
};

/** Runs `work` once the overview has sent every machine. `next` waits for a line with this machine. */
async function withOverview(
  old: OldSite,
  work: (loadMs: number, next: (name: string) => Promise<void>) => Promise<number>,
) {
  const lines = old.site.client.lines('/overview');
  const readUntil = async (isWanted) => {
    while (!isWanted((await lines.next()).value));
  };
  let failed = 0;
  const loadMs = await timed(() =>
    readUntil(({ machines, synced }) => {
      failed += machines.filter(({ work }) => work?.state === 'failed').length;
      return synced;
    }),
  );
  check(failed === old.machines / 1000, { failed });
  const next = (wanted: string) => readUntil(({ machines }) => machines.some(({ name }) => name === wanted));
  return work(loadMs, next).finally(() => lines.return(undefined));
}

const overview = [
  {
    title: 'The console loads, per 1,000 machines',
    samples: 3,
    sample: (old: OldSite) => withOverview(old, async (ms) => (ms * 1000) / old.machines),
  },
  {
    title: '  and shows a change',
    samples: 1,
    sample: (old: OldSite) =>
      withOverview(old, async (_, next) => {
        let ms = 0;
        for (let change = 0; change < 5; change++) {
          await sleep(300);
          const [name, set] = [machineName(change), { shown: `${Date.now()}` }];
          ms += await timed(() => Promise.all([call(old, 'POST', `/hardware/${name}/label`, { set }), next(name)]));
        }
        return ms / 5;
      }),
  },
];

export const parts: Record<string, Measurement[]> = { lists, claims, dhcp, metrics: [metrics], console: overview };
