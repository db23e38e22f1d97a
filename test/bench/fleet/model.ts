import { formatTable } from '../../../src/apps/cli/output.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import type { Result } from './report.ts';
import { wireSeconds } from './trial.ts';

const FLEETS = [1000, 10_000];
/** With a larger error on the points that it has not seen, the model predicts nothing. */
const MAX_ERROR = 0.2;
/** The smallest fleets give the parameters, and this many of the largest check them. */
const CHECKED = 2;
export const MIN_POINTS = 3 + CHECKED;

const mean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;
const percent = (share: number) => `${share < 0 ? '' : '+'}${Math.round(100 * share)}%`;

/** Least squares for y = base + slope * scale(machines). More machines never cost less. */
function fit(points: Result[], scale: (machines: number) => number, y: (point: Result) => number) {
  const [xs, ys] = [points.map(({ machines }) => scale(machines)), points.map(y)];
  const offsets = xs.map((x) => x - mean(xs));
  const slope = Math.max(0, mean(offsets.map((dx, at) => dx * ys[at])) / mean(offsets.map((dx) => dx * dx)));
  const base = mean(ys) - slope * mean(xs);
  return { base, slope, at: (machines: number) => base + slope * scale(machines) };
}

const ASSUMPTIONS = `It assumes:
- The same image and links, one switch that never blocks, and machines that start together and do not fail. A part of
  the swarm's time is waiting that no faster link shortens, so measure again with --mbit for other links.
- The number of machines that hold a piece doubles at a steady pace, so time grows with log2 of the fleet.
- The server must send one copy, and to each machine as much as the least that one of the largest measured fleet got.
- One server with one core like these for itself and PostgreSQL. Its cost for each machine stays as measured.
- The agents are connected. Netbooting is outside the model: the server sends the boot image to each machine itself.`;

/** Predicts large fleets from Ingot's plain runs. It is the longest of three times, which overlap. */
export function model(measured: Result[]) {
  const points = measured.toSorted((a, b) => a.machines - b.machines);
  const fitted = points.slice(0, -CHECKED);
  const swarm = fit(fitted, Math.log2, ({ seconds }) => seconds);
  const line = fit(fitted, Number, ({ seconds }) => seconds);
  // Small fleets alone would lose this slope in noise. For one machine the server does none of the work of sharing.
  const cpu = fit(
    points.filter(({ machines }) => machines > 1),
    Number,
    ({ serverCpuSeconds }) => serverCpuSeconds,
  );
  const largest = points.at(-1);
  const link = (machines: number) =>
    wireSeconds(largest) + (machines * largest.leastFromServer * 8) / (largest.mbit * 1e6);
  const error = (curve: typeof swarm, { machines, seconds }: Result) => curve.at(machines) / seconds - 1;
  const worst = (curve: typeof swarm) =>
    Math.max(...points.slice(-CHECKED).map((point) => Math.abs(error(curve, point))));
  const time = (seconds: number) => `${seconds.toFixed(1)} s`;

  const checks = points.map((point) => [
    point.machines,
    fitted.includes(point) ? 'fitted' : 'checked',
    time(point.seconds),
    time(swarm.at(point.machines)),
    percent(error(swarm, point)),
    percent(error(line, point)),
  ]);
  const predictions = FLEETS.map((machines) => {
    const bounds = [swarm.at(machines), cpu.at(machines), link(machines)];
    const longest = Math.max(...bounds);
    return [machines.toLocaleString('en'), ...bounds.map(time), time(longest), (longest / swarm.at(1)).toFixed(1)];
  });
  const holds = worst(swarm) <= MAX_ERROR && worst(swarm) < worst(line);
  return [
    `A MODEL, not a measurement: the longest of
  the swarm's time       ${time(swarm.base)} + ${swarm.slope.toFixed(2)} s * log2(machines)
  the server's CPU time  ${time(cpu.base)} + ${(1000 * cpu.slope).toFixed(1)} ms * machines, fitted on all fleets
  the server's link      one copy + ${formatBytes(largest.leastFromServer)} * machines, at ${largest.mbit} Mbit/s`,
    formatTable([['Machines', 'Point', 'Measured', 'Swarm', 'Error', 'Error of a straight line'], ...checks]),
    holds
      ? formatTable([['Machines', 'Swarm', 'Server CPU', "Server's link", 'Model', 'x one'], ...predictions])
      : `No prediction: the model misses a checked point by over ${100 * MAX_ERROR}%, or a straight line does better.`,
    ASSUMPTIONS,
  ].join('\n\n');
}
