import type { Namespace } from '../../features/netboot/support/namespace.ts';
import { pxeOptions, simulatedMac } from '../../features/netboot/support/packets.ts';
import { lan } from './servers.ts';

export const MAX_SECONDS = 30;

/** ISC's load generator, as the relay of netbooting clients whose MACs count up from `simulatedMac(first)`. */
export async function perfdhcp(net: Namespace, first: number, flags: string) {
  const pxe = pxeOptions(7).flatMap(([code, value]) => ['-o', `${code},${value.toString('hex')}`]);
  const command = [
    'perfdhcp',
    '-4',
    '-g',
    'single',
    '-l',
    lan.relay,
    '-b',
    `mac=${simulatedMac(first)}`,
    ...pxe,
    ...flags.split(' '),
  ];
  const started = performance.now();
  const { output } = await net.start(['timeout', '-s', 'INT', String(MAX_SECONDS), ...command, lan.server]).exited;
  const seconds = (performance.now() - started) / 1000;
  const figures = (name: string) =>
    [...output.matchAll(new RegExp(`^${name}: (\\d+)`, 'gm'))].map(([, n]) => Number(n));
  const [[discovers], [, acks]] = [figures('sent packets'), figures('received packets')];
  if (acks === undefined) throw new Error(output.slice(-500));
  return { seconds, discovers, acks, output };
}
