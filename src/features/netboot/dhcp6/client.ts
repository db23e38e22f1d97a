import { normalizeMac } from '../../../contract/schema/addresses.ts';
import { bytesOf } from '../../../contract/schema/subnets.ts';
import { clientOfType, type NetbootClient } from '../offer.ts';
import { type Message, Option, option } from './packet.ts';

const ETHERNET = 1;
/** The offset of the MAC by DUID type: after the time in DUID-LLT, and right after the header in DUID-LL. */
const MAC_IN_DUID: Record<number, number> = { 1: 8, 3: 4 };

const macFrom = (bytes: Buffer): string | undefined => normalizeMac(bytes.toString('hex'));

/** RFC 4291, appendix A. */
function macInLinkLocal(address: string): string | undefined {
  const bytes = bytesOf(address);
  if (bytes.readUInt16BE() !== 0xfe80 || bytes.readUInt16BE(11) !== 0xfffe) return undefined;
  return macFrom(Buffer.of(bytes.readUInt8(8) ^ 2, ...bytes.subarray(9, 11), ...bytes.subarray(13)));
}

/**
 * DHCPv6 has no field for a MAC. A relay may add it (RFC 6939), firmware and Linux put it in their link-local address,
 * and some DUIDs hold one. A DUID comes last, because a machine has one for all its ports.
 */
export function macOf({ options, hops }: Message, sender: string): string | undefined {
  const nearest = hops.at(-1);
  const relayed = nearest && option(nearest.options, Option.clientMac);
  if (relayed?.length === 8 && relayed.readUInt16BE() === ETHERNET) return macFrom(relayed.subarray(2));
  const duid = option(options, Option.clientId);
  const at = duid && duid.length >= 10 && duid.readUInt16BE(2) === ETHERNET && MAC_IN_DUID[duid.readUInt16BE()];
  return macInLinkLocal(nearest?.peer ?? sender) ?? (at ? macFrom(duid.subarray(at)) : undefined);
}

/** The netbooting client, or a description if Ingot cannot boot its type, or undefined if it only wants an address. */
export function netbootClientOf({ options }: Message): NetbootClient | string | undefined {
  const type = option(options, Option.architecture);
  if (!type || type.length < 2) return undefined;
  return clientOfType(type.readUInt16BE(), option(options, Option.userClass)?.includes('iPXE') ?? false);
}
