import type { Namespace } from '../features/netboot/support/namespace.ts';
import type { Site } from '../features/netboot/support/site.ts';
import { memoryBytes } from './engine/usage.ts';
import { MAX_SECONDS, perfdhcp } from './netboot/perfdhcp.ts';
import { against, type Contender, dnsmasq, ingot, KNOWN, kea, POOL } from './netboot/servers.ts';

const contenders: Record<string, Contender> = {
  ingot,
  dnsmasq: dnsmasq(true),
  'dnsmasq-no-lease-file': dnsmasq(false),
  kea,
};

const STEP_SECONDS = 3;
const FLOOD = { perSecond: 20_000, seconds: 15 };
/** Far from the known machines' MACs. */
const FIRST_UNKNOWN = 1 << 24;

const count = (value: number) => Math.round(value).toLocaleString('en');
const report = (title: string, figure: string) => console.log(`  ${title.padEnd(40)}${figure}`);

/** All ask at once, and again with a growing pause, until each has its lease. */
async function powerOn(clients: Namespace, site?: Site) {
  const { seconds, acks, output } = await perfdhcp(clients, 0, `--scenario avalanche -R ${KNOWN}`);
  const outcome = acks >= KNOWN ? `all in ${seconds.toFixed(1)} s` : `${count(acks)} in ${MAX_SECONDS} s`;
  const resent = Number(/Requests resent: (\d+)/.exec(output)?.[1]);
  report(`${count(KNOWN)} known machines power on`, `${outcome}; ${count(resent)} requests repeated`);
  if (!site) return;
  const [{ leases }] = await site.server.sql(
    "select count(*)::int as leases from leases where reserved and state = 'bound'",
  );
  if (leases < acks) throw new Error(`Only ${leases} of ${acks} acknowledged reservations are stored`);
  if (!(await site.notes('node-0')).includes('loader-accepted')) throw new Error('node-0 was given no boot file');
}

/** Returns once a lone client is served, so that one part's backlog does not count against the next. */
const drained = (clients: Namespace) => perfdhcp(clients, 0, '--scenario avalanche -R 1');

/** Doubles the load until a tenth of the exchanges is lost, and gives the most that were completed in a second. */
async function bestRate(clients: Namespace, first: number, macs: number) {
  let best = 0;
  for (let rate = 250; ; rate *= 2) {
    const { acks } = await perfdhcp(clients, first, `-R ${macs} -r ${rate} -p ${STEP_SECONDS}`);
    best = Math.max(best, acks / STEP_SECONDS);
    if (acks < 0.9 * rate * STEP_SECONDS) return `${count(best)}/s`;
  }
}

async function flood(clients: Namespace, site: Site) {
  const megabytes = () => Math.round(memoryBytes(site.server.process.child.pid as number) / 1e6);
  const samples = [megabytes()];
  const sampler = setInterval(() => samples.push(megabytes()), 500);
  const flags = `-R ${FIRST_UNKNOWN} -r ${FLOOD.perSecond} -p ${FLOOD.seconds}`;
  const { discovers } = await perfdhcp(clients, FIRST_UNKNOWN, flags).finally(() => clearInterval(sampler));
  const [{ rows }] = await site.server.sql('select count(*)::int as rows from boot_timeline where not known');
  const memory = `${samples[0]} MB before, ${Math.max(...samples)} MB at most`;
  report(`a flood of ${count(discovers)} unknown MACs`, `${memory}; ${count(rows)} timeline rows`);
}

/** `npm run bench -- netboot [SERVER...]`. Needs root, and stays in network namespaces of its own. */
export async function run(args: string[]) {
  const names = Object.keys(contenders);
  const unknown = args.find((name) => !names.includes(name));
  if (unknown) throw new Error(`There is no server "${unknown}". Use any of: ${names.join(', ')}`);
  console.log(`Targets: all ${count(KNOWN)} answered within 10 s, and at least dnsmasq's rates.`);
  for (const name of args.length > 0 ? args : names) {
    console.log(name);
    await against(contenders[name], async (clients, site) => {
      await powerOn(clients, site);
      await drained(clients);
      report('full exchanges, known machines', await bestRate(clients, 0, KNOWN));
      await drained(clients);
      report('full exchanges, from the pool', await bestRate(clients, FIRST_UNKNOWN, POOL - 1000));
      if (site) await flood(clients, site);
    });
  }
}
