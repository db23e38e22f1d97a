import { randomBytes } from 'node:crypto';
import { closeSync, fstatSync, openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../src/apps/lab/until.ts';
import { formatBytes, MiB } from '../../../src/contract/protocol/scalars.ts';
import type { Scenario } from './ingot.ts';
import type { Machine } from './machine.ts';
import { unlessGone } from './processes.ts';
import { deadlineSeconds, wireSeconds } from './trial.ts';

/** BitTorrent's unit of transfer. */
const BLOCK_BYTES = 16_384;

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
const dataToPeers = async (machines: Machine[]) =>
  sum(await Promise.all(machines.map(({ host }) => host.tally('dataToPeers'))));

/** A fault in machines from which nobody took anything proves nothing, and the reader must know. */
async function sentBy(machines: Machine[]) {
  const sent = await dataToPeers(machines);
  return sent > 0 ? `had sent ${formatBytes(sent)} of data to peers` : 'had sent NO DATA to peers';
}

export const together: Scenario = async ({ machines, release, installed }) => {
  await release(machines);
  return { seconds: await installed(machines) };
};

/** Every second machine loses power when half of the image has arrived. No connection is closed. */
export const halfKilled: Scenario = async ({ trial, machines, release, installed }) => {
  const [survivors, victims] = [0, 1].map((rest) => machines.filter((_, index) => index % 2 === rest));
  await release(machines);
  const half = (machines.length * trial.imageMiB * MiB) / 2;
  const received = () => sum(machines.map(({ host }) => host.counters().received));
  await until('half of the image', deadlineSeconds(trial), () => received() > half || undefined);
  await Promise.all(victims.map((victim) => victim.host.unplug().then(() => victim.powerOff())));
  return {
    seconds: await installed(survivors),
    survivors,
    note: `the ${victims.length} killed ${await sentBy(victims)}`,
  };
};

export const cutOff: Scenario = async (fleet) => {
  const hosts = fleet.machines.map(({ host }) => host);
  for (const host of hosts) await host.isolate(hosts.filter((other) => other !== host));
  const { seconds } = await together(fleet);
  if ((await dataToPeers(fleet.machines)) > 0) throw new Error('Machines that were cut off exchanged data');
  const least = (hosts.length * wireSeconds(fleet.trial)).toFixed(1);
  return {
    seconds,
    note: `no data passed between machines; the server's link needs ${least} s for ${hosts.length} copies`,
  };
};

/** Changes some bytes of every block, in place. */
function spoil(file: string) {
  const fd = openSync(file, 'r+');
  const [noise, { size }] = [randomBytes(16), fstatSync(fd)];
  try {
    for (let at = 0; at + noise.length <= size; at += BLOCK_BYTES) writeSync(fd, noise, 0, noise.length, at);
  } finally {
    closeSync(fd);
  }
}

/** One machine's parts are spoilt again and again until the others have finished. Its own disk must be right too. */
export const wrongBytes: Scenario = async ({ machines, release, installed }) => {
  const [liar, ...others] = machines;
  const spoilt = new Set<string>();
  const spoiler = setInterval(() => {
    for (const file of liar.parts()) {
      unlessGone(() => spoil(file), undefined);
      spoilt.add(file);
    }
  }, 100);
  const seconds = await release(machines)
    .then(() => installed(others))
    .finally(() => clearInterval(spoiler));
  const did =
    spoilt.size > 0 ? `had ${spoilt.size} parts spoilt, and ${await sentBy([liar])}` : 'kept NO PARTS to spoil';
  return { seconds, note: `the liar ${did}. It took ${(await installed([liar])).toFixed(1)} s` };
};

/** One link has a tenth of the rate until the others have finished. The time is theirs. */
export const oneSlow: Scenario = async ({ trial, machines, release, installed }) => {
  const [slow, ...others] = machines;
  await slow.host.shape(trial.mbit / 10);
  await release(machines);
  const seconds = await installed(others);
  const note = `when the others were done, the slow one ${await sentBy([slow])}`;
  // At a tenth of the rate it would keep the benchmark waiting for minutes.
  await slow.host.shape(trial.mbit);
  await installed([slow]);
  return { seconds, note };
};

/** The last starts after the first has finished. */
export const staggered: Scenario = async ({ trial, machines, release, installed }) => {
  const gap = wireSeconds(trial) / 7.5;
  const start = performance.now();
  await Promise.all(machines.map((machine, index) => sleep(index * gap * 1000).then(() => release([machine]))));
  const seconds = await installed(machines);
  const all = ((performance.now() - start) / 1000).toFixed(1);
  return {
    seconds,
    note: `started ${gap.toFixed(1)} s apart; the time is the slowest machine's own, and all took ${all} s`,
  };
};
