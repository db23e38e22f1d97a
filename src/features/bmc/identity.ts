import ipaddr from 'ipaddr.js';
import { normalizeIp } from '../../contract/schema/addresses.ts';
import { exclusiveBmcAddress } from '../../contract/schema/bmc.ts';
import { unique } from '../../contract/schema/collections.ts';
import type { BmcUser, HardwareRow } from '../hardware/index.ts';

// One BMC belongs to one machine. These functions decide when two addresses mean the same one. No I/O.

export interface BmcOwner extends BmcUser {
  evidence: 'record' | 'inventory';
}

/** A host, and every address that it is known to resolve to. */
type Aliases = (host: string) => string[];

// One BMC serves IPMI and Redfish on these ports. Any other port is a simulator or a port forward, one for each
// machine. The exception is a host that also answers IPMI on the standard port: that is a BMC whose web port was moved.
const STANDARD_PORTS = [623, 443, 80];

/** One spelling for each host. An http URL's parser reads `0xc0.0.2.33` and `127.1` as the system's resolver does. */
export function canonicalHost(host: string): string {
  if (normalizeIp(host)) return ipaddr.process(host).toString();
  return (URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname : host).replace(/\.$/, '');
}

type Location = { host: string; port: string; system: string; isIpmi: boolean };

/** Undefined for a webhook, which is told the machine's name, and for Wake-on-LAN. Both may be shared. */
function locationOf(address: string | null): Location | undefined {
  const parsed = exclusiveBmcAddress(address);
  if (!parsed) return undefined;
  const system = /\/Systems\/+([^/?]+)/i.exec(parsed.path)?.[1] ?? '';
  return {
    host: canonicalHost(parsed.host),
    isIpmi: parsed.scheme === 'ipmi',
    port: STANDARD_PORTS.includes(parsed.port) ? 'standard' : String(parsed.port),
    system: system.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))).toLowerCase(),
  };
}

export function bmcUserOf({ id, name, spec, status }: Pick<HardwareRow, 'id' | 'name' | 'spec' | 'status'>): BmcUser {
  return { id, name, address: spec.bmc?.address ?? null, reported: status.inventory?.bmc?.address ?? null };
}

export function bmcHostsOf(users: BmcUser[]): string[] {
  return unique(users.flatMap(({ address }) => locationOf(address)?.host ?? []));
}

/** Returns a function that finds the other machine among `users` to which a machine's BMC belongs. */
export function ownerFinder(users: BmcUser[], aliases: Aliases): (machine: BmcUser) => BmcOwner | undefined {
  const index = new Map<string, BmcUser[]>();
  const add = (key: string, user: BmcUser): void => void (index.get(key)?.push(user) ?? index.set(key, [user]));
  for (const user of users) {
    const location = locationOf(user.address);
    const hosts = location ? aliases(location.host) : [];
    for (const host of hosts) {
      add(`${host} ${location?.port} any`, user);
      add(location?.isIpmi ? `${host} ${location.port} ipmi` : `${host} redfish`, user);
      add(`${host} ${location?.port} system ${location?.system}`, user);
    }
    // Where its record names the same BMC, the record says which of its systems is meant.
    const reported = user.reported && canonicalHost(user.reported);
    if (reported && !((location?.port === 'standard' || !location?.isIpmi) && hosts.includes(reported)))
      add(`${reported} reported`, user);
  }

  return ({ id, address, reported }) => {
    const location = locationOf(address);
    if (!location) return undefined;
    const hosts = aliases(location.host);
    const find = (...keys: string[]): BmcUser | undefined =>
      hosts.flatMap((host) =>
        keys.flatMap((key) => index.get(`${host} ${key}`)?.find((user) => user.id !== id) ?? []),
      )[0];
    // An address with no system in it means whichever system is there.
    const { port, system, isIpmi } = location;
    const samePort = system ? [`${port} system ${system}`, `${port} system `] : [`${port} any`];
    const otherProtocol = isIpmi ? (port === 'standard' ? ['redfish'] : []) : ['standard ipmi'];
    const byRecord = find(...samePort, ...otherProtocol);
    if (byRecord) return { ...byRecord, evidence: 'record' };
    const isOwnReport = reported !== null && hosts.includes(canonicalHost(reported));
    const byInventory = (port === 'standard' || !isIpmi) && !isOwnReport ? find('reported') : undefined;
    return byInventory && { ...byInventory, evidence: 'inventory' };
  };
}

export function ownerProblem({ name, address, reported, evidence }: BmcOwner): { message: string; hint: string } {
  if (evidence === 'record')
    return {
      message: `this BMC belongs to ${name}, which has it as ${address}`,
      hint: 'Correct one of the two. If one Redfish service has several systems, end each address in /redfish/v1/Systems/ID',
    };
  return {
    message: `this BMC belongs to ${name}, whose inventory has its BMC at ${reported}`,
    hint: `Correct the address. If that BMC has moved, first run: ingot hardware set-bmc ${name} --address URL`,
  };
}
