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
/** A link that has only downloaded has sent less than this share of that, as acknowledgements and requests. */
const ACKNOWLEDGEMENTS = 0.05;

const traffic = (machines: Machine[], way: 'sent' | 'received') =>
  machines.reduce((sum, { host }) => sum + host.counters()[way], 0);

/** A fault in machines from which nobody took anything proves nothing, and the reader must know. */
function sentBy(machines: Machine[]) {
  const sent = traffic(machines, 'sent');
  const served = sent > ACKNOWLEDGEMENTS * traffic(machines, 'received');
  return `had sent ${formatBytes(sent)}${served ? '' : ', which is NO DATA: the fault had no effect'}`;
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
  await until('half of the image', deadlineSeconds(trial), () => traffic(machines, 'received') > half || undefined);
  await Promise.all(victims.map((victim) => victim.host.unplug().then(() => victim.powerOff())));
  return { seconds: await installed(survivors), survivors, note: `the ${victims.length} killed ${sentBy(victims)}` };
};

export const cutOff: Scenario = async (fleet) => {
  const hosts = fleet.machines.map(({ host }) => host);
  for (const host of hosts) await host.isolate(hosts.filter((other) => other !== host));
  const note = `the server must send all ${hosts.length} copies, which takes ${(hosts.length * wireSeconds(fleet.trial)).toFixed(1)} s`;
  return { ...(await together(fleet)), note };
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
  const did = spoilt.size > 0 ? `${sentBy([liar])} from ${spoilt.size} spoilt parts` : 'kept NO PARTS to spoil';
  return { seconds, note: `the liar ${did}, and itself took ${(await installed([liar])).toFixed(1)} s` };
};

/** One link has a tenth of the rate until the others have finished. The time is theirs. */
export const oneSlow: Scenario = async ({ trial, machines, release, installed }) => {
  const [slow, ...others] = machines;
  await slow.host.shape(trial.mbit / 10);
  await release(machines);
  const seconds = await installed(others);
  const note = `the slow one ${sentBy([slow])} when the others were done`;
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
