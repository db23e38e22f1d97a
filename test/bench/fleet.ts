import { chmod, mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { plainAria2 } from './fleet/aria2.ts';
import { Ingot, type Scenario } from './fleet/ingot.ts';
import { Lan, MAX_MACHINES } from './fleet/lan.ts';
import { MIN_POINTS, model } from './fleet/model.ts';
import { type Result, report } from './fleet/report.ts';
import { cutOff, halfKilled, oneSlow, staggered, together, wrongBytes } from './fleet/scenarios.ts';
import type { Trial } from './fleet/trial.ts';

interface Part {
  machines: number[];
  /** Without one, plain aria2 runs instead of Ingot. */
  scenario?: Scenario;
  change?(trial: Trial): Partial<Trial>;
}

const PARTS: Record<string, Part> = {
  ingot: { machines: [1, 12, 32], scenario: together },
  // At the full rate 32 machines use all of two cores, and the model would be one of this host.
  model: { machines: [1, 3, 6, 12, 32], scenario: together, change: ({ mbit }) => ({ mbit: mbit / 2 }) },
  aria2: { machines: [1, 12, 32] },
  killed: { machines: [12], scenario: halfKilled },
  'cut-off': { machines: [3], scenario: cutOff },
  liar: { machines: [12], scenario: wrongBytes },
  slow: { machines: [12], scenario: oneSlow },
  staggered: { machines: [12], scenario: staggered },
  // Faster links keep it short, and fewer machines keep the cores free.
  large: {
    machines: [6],
    scenario: together,
    change: (trial) => ({ imageMiB: 4 * trial.tmpfsMiB, mbit: 4 * trial.mbit }),
  },
};

const SIGNALS = ['SIGINT', 'SIGTERM'];

const USAGE = `npm run bench -- fleet [PART...] [--machines N,N...] [--mbit N] [--image MIB] [--tmpfs MIB] [--verbose]
The parts are: ${Object.keys(PARTS).join(', ')}. "model" needs ${MIN_POINTS} sizes of fleet.`;

function wholeNumber(flag: string, text: string, least = 1, most = 100_000) {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${flag} takes a whole number from ${least} to ${most}, not "${text}". Use: ${USAGE}`);
}

function parse(args: string[]) {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      machines: { type: 'string' },
      // One machine then takes about 16 s.
      mbit: { type: 'string', default: '40' },
      image: { type: 'string', default: '72' },
      tmpfs: { type: 'string', default: '128' },
      verbose: { type: 'boolean', default: false },
    },
  });
  const unknown = positionals.find((name) => !Object.hasOwn(PARTS, name));
  if (unknown) throw new Error(`There is no part "${unknown}". Use: ${USAGE}`);
  const [mbit, imageMiB, tmpfsMiB] = ['mbit', 'image', 'tmpfs'].map((flag) => wholeNumber(flag, values[flag]));
  const counts = values.machines?.split(',').map((text) => wholeNumber('machines', text, 1, MAX_MACHINES));
  const trials = (positionals.length > 0 ? positionals : Object.keys(PARTS)).flatMap((part) => {
    const { machines: usual, change } = PARTS[part];
    // Only the plain parts make sense with one machine.
    const sizes = [...new Set(counts ?? usual)].filter((machines) => machines > 1 || usual.includes(1));
    const plain = sizes.map((machines) => ({ machines, mbit, imageMiB, tmpfsMiB }));
    return plain.map((trial) => ({ part, ...trial, ...change?.(trial) }));
  });
  if (trials.length === 0) throw new Error(`Those parts need at least two machines. Use: ${USAGE}`);
  return { trials, verbose: values.verbose };
}

/** Installs one image on many machines at once, behind equal links. Needs root, and stays in its own namespaces. */
export async function run(args: string[]) {
  const { trials, verbose } = parse(args);
  const lan = await Lan.create();
  // /tmp may be held in RAM.
  const scratch = await mkdtemp('/var/tmp/ingot-bench-');
  const results: Result[] = [];
  let ingot: Ingot | undefined;
  const cleanUp = async () => {
    await ingot?.stop();
    await lan.close();
    await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  };
  // The disk files take gigabytes. Agents and aria2 end with this process.
  const interrupted = () => cleanUp().finally(() => process.exit(1));
  for (const signal of SIGNALS) process.on(signal, interrupted);
  console.log(`The server and all machines share ${availableParallelism()} cores.`);
  try {
    await chmod(scratch, 0o755);
    for (const trial of trials) {
      const { scenario } = PARTS[trial.part];
      const title = `${trial.part}: ${trial.machines} x ${trial.imageMiB} MiB at ${trial.mbit} Mbit/s`;
      if (scenario) ingot ??= await Ingot.start(lan, scratch, verbose);
      try {
        const outcome = await (scenario ? ingot.install(trial, scenario) : plainAria2(lan, scratch, trial));
        results.push({ ...trial, ...outcome });
        console.log(`${title}: ${outcome.seconds.toFixed(1)} s, ${outcome.copies.toFixed(2)} copies`);
      } catch (error) {
        console.log(`${title}: FAILED: ${error.message}`);
        process.exitCode = 1;
      }
    }
  } finally {
    await cleanUp();
    for (const signal of SIGNALS) process.off(signal, interrupted);
  }
  console.log(`\n${report(results)}`);
  const plain = results.filter(({ part }) => part === 'model');
  if (plain.length >= MIN_POINTS) console.log(`\n${model(plain)}`);
}
