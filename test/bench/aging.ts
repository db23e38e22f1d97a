import { ROUNDS } from './aging/lists.ts';
import { type Measurement, parts } from './aging/parts.ts';
import { type OldSite, withOldSite } from './aging/site.ts';
import { percentile } from './engine/usage.ts';

const TARGET = 2;

const count = (value: number) => value.toLocaleString('en');
const row = (title: string, ...cells: string[]) =>
  console.log(title.padEnd(42) + cells.map((cell) => cell.padStart(12)).join(''));

/** The sites take turns, so that other load on the host slows both. */
async function compare({ title, samples, sample }: Measurement, sites: OldSite[]) {
  const times = sites.map((): number[] => []);
  for (let turn = 0; turn < samples; turn++) for (const [at, old] of sites.entries()) times[at].push(await sample(old));
  const [small, large] = times.map((each) => percentile(each, 0.5));
  const ratio = large / small;
  row(
    title,
    `${small.toFixed(1)} ms`,
    `${large.toFixed(1)} ms`,
    `${ratio.toFixed(2)}x`,
    ratio > TARGET ? 'MISSED' : '',
  );
}

/** `npm run bench -- aging [PART...] [MACHINES]`. Needs root, and stays in network namespaces of its own. */
export async function run(args: string[]) {
  const machines = Number(args.find((arg) => /^\d+$/.test(arg)) ?? 100_000);
  const names = args.filter((arg) => !/^\d+$/.test(arg));
  const unknown = names.find((name) => !(name in parts));
  if (unknown) throw new Error(`There is no part "${unknown}". Use any of: ${Object.keys(parts).join(', ')}`);
  if (machines % 10_000 !== 0 || machines < 20_000 || machines > 100_000)
    throw new Error('Give a multiple of 10,000 machines, from 20,000 to 100,000');
  console.log(`Medians, with ${ROUNDS} finished workflows for each machine. Target: at most ${TARGET}x.`);
  await withOldSite(machines, (large) =>
    withOldSite(machines / 10, async (small) => {
      row('Machines', count(small.machines), count(large.machines));
      for (const name of names.length > 0 ? names : Object.keys(parts))
        for (const measurement of parts[name]) await compare(measurement, [small, large]);
    }),
  );
}
