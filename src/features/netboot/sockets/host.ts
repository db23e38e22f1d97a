import { execFile } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { IngotError } from '../../../contract/schema/errors.ts';

/** One of this host's network interfaces. */
export interface Link {
  name: string;
  /** Changes when the interface is created again. Sockets that were bound to the old one then receive nothing. */
  index: number;
  mac?: string;
  up: boolean;
  carrier: boolean;
  /** Whether it is an Ethernet interface that is not a port of a bridge or bond. */
  ethernet: boolean;
  /** IPv4 first, and with no link-local or temporary ones. */
  addresses: { address: string; prefix: number }[];
}

interface IpLink {
  ifname: string;
  ifindex: number;
  address?: string;
  flags: string[];
  link_type: string;
  linkinfo?: { info_slave_kind?: string };
  addr_info: { family: string; local: string; prefixlen: number; scope: string; temporary?: boolean }[];
}

async function ip(...args: string[]): Promise<string> {
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin`, LC_ALL: 'C' };
  try {
    return (await promisify(execFile)('ip', args, { env, timeout: 10_000, maxBuffer: 64 << 20 })).stdout;
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code === 'ENOENT') throw new IngotError('unavailable', 'the program ip is missing; install iproute2');
    const privilege = stderr?.includes('not permitted') ? '; that takes root or CAP_NET_ADMIN' : '';
    throw new IngotError('failed', `ip ${args.join(' ')}: ${stderr?.trim()}${privilege}`);
  }
}

/** From `ip`, because os.networkInterfaces leaves out a link with no carrier, such as one to a machine that is off. */
export async function hostLinks(): Promise<Link[]> {
  const links: IpLink[] = JSON.parse(await ip('-json', '-details', 'address', 'show'));
  return links.map(({ ifname, ifindex, address, flags, link_type, linkinfo, addr_info }) => ({
    name: ifname,
    index: ifindex,
    mac: address,
    up: flags.includes('UP'),
    carrier: flags.includes('LOWER_UP'),
    ethernet: link_type === 'ether' && !['bridge', 'bond', 'team'].includes(linkinfo?.info_slave_kind ?? ''),
    addresses: addr_info
      .filter(({ family, scope, temporary }) => family === 'inet' || (scope !== 'link' && !temporary))
      .map(({ local, prefixlen }) => ({ address: local, prefix: prefixlen })),
  }));
}

export async function defaultGateway(link: string): Promise<string | undefined> {
  const routes: { gateway?: string }[] = JSON.parse(await ip('-json', '-4', 'route', 'show', 'default', 'dev', link));
  return routes[0]?.gateway;
}

export async function assignAddress(link: string, address: string, prefix: number): Promise<void> {
  const flags = isIpv6(address) ? ['nodad'] : ['broadcast', '+'];
  await ip('address', 'replace', `${address}/${prefix}`, 'dev', link, ...flags);
  await ip('link', 'set', 'dev', link, 'up');
}

/** The address from which this host would send to `destination`, if it has a route. Nothing is sent. */
export async function sourceAddress(destination: string): Promise<string | undefined> {
  const found = await lookup(destination).catch(() => undefined);
  if (!found) return undefined;
  const socket = createSocket(found.family === 6 ? 'udp6' : 'udp4');
  return new Promise<string | undefined>((resolve) => {
    socket.on('error', () => resolve(undefined));
    socket.connect(9, found.address, (error?: Error) => resolve(error ? undefined : socket.address().address));
  }).finally(() => socket.close());
}

/** The MAC of a neighbour on an attached subnet, if the kernel has resolved it. */
export async function neighbourMac(address: string): Promise<string | undefined> {
  if (isIpv6(address)) return JSON.parse(await ip('-json', '-6', 'neighbour', 'show', 'to', address))[0]?.lladdr;
  const RESOLVED = 0x2;
  for (const line of (await readFile('/proc/net/arp', 'utf8')).split('\n')) {
    const [neighbour, , flags, mac] = line.split(/\s+/);
    if (neighbour === address && Number(flags) & RESOLVED) return mac;
  }
  return undefined;
}
