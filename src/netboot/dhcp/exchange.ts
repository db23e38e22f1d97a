import type { Endpoint } from '../../schema/addresses.ts';
import { type NetbootContext, reachable } from '../context.ts';
import { type BootClient, decideBoot } from '../decision.ts';
import { stranger } from '../discovery.ts';
import type { Machine } from '../machines.ts';
import type { KnownNetwork } from '../network-directory.ts';
import { loaderPath, machinePath, SCRIPT } from '../paths.ts';
import type { Outcome } from '../timeline.ts';
import type { Packet } from './packet.ts';
import { pxeClientOf } from './pxe.ts';
import type { ReplyContent } from './replies.ts';

/** One request whose Network is known. */
export interface Exchange {
  request: Packet;
  network: KnownNetwork;
  machine: Machine | undefined;
  /** The server's address that was asked. */
  server: string;
  /** Without `to`, it goes where RFC 2131 says. */
  reply(content: Omit<ReplyContent, 'server'>, to?: Endpoint): void;
  note(outcome: Outcome, message: string): void;
}

export type BootOffer =
  | { file: string; client: BootClient; outcome: Outcome; words: string }
  | { file?: never; outcome: Outcome; reason: string };

/** What to tell a client to boot, or why nothing. Undefined if it is not netbooting. */
export async function bootOffer(
  { images, addresses, learning }: NetbootContext,
  { request, network, machine, server }: Exchange,
  accepted: boolean,
): Promise<BootOffer | undefined> {
  const client = pxeClientOf(request);
  if (client === undefined) return undefined;
  if (typeof client === 'string') return { outcome: 'unsupported-client', reason: `Ingot does not support ${client}` };
  if (machine) learning.saw(machine, { firmware: client.firmware });
  const decision = decideBoot(machine ?? stranger(network, request.mac, client), client, await images.get(client.arch));
  if (decision.boot === 'nothing') return decision;
  if (client.ipxe) {
    const file = `http://${reachable(addresses.boot, server)}${machinePath(request.mac, client)}/${SCRIPT}`;
    return { file, client, outcome: 'script-offered', words: `the script ${file}` };
  }
  return {
    file: loaderPath(client, request.mac),
    client,
    outcome: accepted ? 'loader-accepted' : 'loader-offered',
    words: `iPXE for ${client.firmware.toUpperCase()} from ${server}`,
  };
}
