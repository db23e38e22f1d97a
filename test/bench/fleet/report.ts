import { formatTable } from '../../../src/apps/cli/output.ts';
import { type Outcome, type Trial, wireSeconds } from './trial.ts';

export type Result = Trial & Outcome & { part: string };

/** How many times as long as one machine a fleet may take. */
const MAX_TIMES = { 12: 2, 32: 2.5 };
const MAX_COPIES = 3;
/** What a 512 MB machine has left beside the kernel and the unpacked boot image. */
const MAX_MEMORY = 200e6;
/** Above this share a mean hides spells in which processes waited for a core. */
const CPU_BOUND = 0.8;

const megabytes = (bytes?: number) => bytes && `${Math.round(bytes / 1e6)} MB`;
const percent = (share: number) => `${Math.round(100 * share)}%`;
const verdict = (met: boolean) => (met ? 'met' : 'MISSED');

/** Against one machine with the same program, image and link, if that was measured. */
function timesOne(result: Result, all: Result[]) {
  const part = ['aria2', 'model'].includes(result.part) ? result.part : 'ingot';
  const one = all.find((each) => each.part === part && each.machines === 1 && each.imageMiB === result.imageMiB);
  return one && result.seconds / one.seconds;
}

function table(results: Result[]) {
  const columns: Record<string, (result: Result) => string | number | undefined> = {
    Part: ({ part }) => part,
    Machines: ({ machines }) => machines,
    Time: ({ seconds }) => `${seconds.toFixed(1)} s`,
    'x one': (result) => timesOne(result, results)?.toFixed(2),
    'x link': (result) => (result.seconds / wireSeconds(result)).toFixed(2),
    'Server sent': ({ copies }) => copies.toFixed(2),
    'Each got': ({ received }) => received.toFixed(2),
    'Equal disks': ({ equalDisks }) => equalDisks,
    Resident: ({ memory }) => megabytes(memory?.resident),
    Own: ({ memory }) => megabytes(memory?.own),
    tmpfs: ({ memory }) => megabytes(memory?.tmpfs),
    'Server CPU': ({ serverCpuSeconds }) => serverCpuSeconds && `${serverCpuSeconds.toFixed(2)} s`,
    'Cores busy': ({ busy }) => percent(busy),
    'By this': ({ ours }) => percent(ours),
  };
  return formatTable([
    Object.keys(columns),
    ...results.map((each) => Object.values(columns).map((cell) => cell(each))),
  ]);
}

function* remarks(results: Result[]) {
  for (const result of results) {
    const { part, machines, copies, busy, ours, note } = result;
    const [title, times] = [`${part}, ${machines}`, timesOne(result, results)];
    if (note) yield `${title}: ${note}`;
    if (ours > CPU_BOUND) yield `${title}: CPU-BOUND, as real machines would not be. Try a lower --mbit`;
    else if (busy > CPU_BOUND) yield `${title}: the cores were BUSY, in part with other work`;
    if (part !== 'ingot' || !(machines in MAX_TIMES)) continue;
    if (times)
      yield `${title}: within ${MAX_TIMES[machines]} times one machine: ${verdict(times <= MAX_TIMES[machines])}`;
    yield `${title}: under ${MAX_COPIES} copies from the server: ${verdict(copies < MAX_COPIES)}`;
  }
  const own = Math.max(0, ...results.map(({ memory }) => memory?.own ?? 0));
  if (own > 0)
    yield `Own memory under the ${megabytes(MAX_MEMORY)} that a 512 MB machine can spare: ${verdict(own < MAX_MEMORY)}`;
}

const LEGEND = `"x link" is against the time that the image takes to pass one link. "Server sent" and "Each got" are in images, from
the links' counters. Memory is the peak of any agent with its children and its tmpfs, sampled four times a second;
"Own" leaves out the programs' files, which the boot image holds anyway.`;

export const report = (results: Result[]) => [table(results), LEGEND, [...remarks(results)].join('\n')].join('\n\n');
