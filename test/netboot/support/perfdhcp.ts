import type { Namespace } from './namespace.ts';

/** The MAC of perfdhcp's nth client. */
export const simulatedMac = (index: number) =>
  `02:00:${index
    .toString(16)
    .padStart(8, '0')
    .replace(/..(?!$)/g, '$&:')}`;

/** ISC's load generator. It acts as a relay at `from`, for clients whose MACs count up from `simulatedMac(0)`. */
export async function perfdhcp(net: Namespace, from: string, server: string, flags: (string | number)[]) {
  const command = ['perfdhcp', '-4', '-l', from, '-b', `mac=${simulatedMac(0)}`, ...flags.map(String), server];
  const { output } = await net.start(command).exited;
  const figures = (name: string) =>
    [...output.matchAll(new RegExp(`^${name}: ([\\d.]+)`, 'gm'))].map(([, n]) => Number(n));
  const [[discovers], [offers, acks]] = [figures('sent packets'), figures('received packets')];
  if (acks === undefined) throw new Error(output);
  return { discovers, offers, acks, output };
}
