import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import { text } from '../protocol/scalars.ts';

/** Lower case with colons, from colons, dashes, dots, spaces or nothing between the digits. */
export function normalizeMac(spelling: string): string | undefined {
  const groups = spelling
    .trim()
    .toLowerCase()
    .split(/[-:. ]/);
  const width = { 1: 12, 2: 6, 3: 4, 6: 2 }[groups.length];
  // BSD tools print octets without their leading zero.
  const digits = groups.map((group) => (width === 2 && group ? group.padStart(2, '0') : group));
  if (!digits.every((group) => group.length === width && /^[0-9a-f]+$/.test(group))) return undefined;
  return digits.join('').replace(/..(?!$)/g, '$&:');
}

/** The canonical spelling. ipaddr.js alone would read `010.0.0.1` as octal and accept `10.1`. */
export function normalizeIp(spelling: string): string | undefined {
  if (ipaddr.IPv4.isValidFourPartDecimal(spelling)) return spelling;
  return !spelling.includes('%') && ipaddr.IPv6.isValid(spelling) ? ipaddr.IPv6.parse(spelling).toString() : undefined;
}

/** `address/prefix`, with the host bits kept. */
export function normalizePrefixed(spelling: string): string | undefined {
  const [, host = '', prefix = ''] = /^(.+)\/(\d{1,3})$/.exec(spelling) ?? [];
  const ip = normalizeIp(host);
  return ip && Number(prefix) <= (isIpv6(ip) ? 128 : 32) ? `${ip}/${Number(prefix)}` : undefined;
}

export function isIpv6(address: string): boolean {
  return address.includes(':');
}

/** The address of a connection's end. A dual-stack socket shows an IPv4 address as ::ffff:192.0.2.1. */
export function peerAddress(address = ''): string {
  return address.replace(/^::ffff:(?=\d+\.)|%.*/gi, '');
}

export function withoutPrefix(address: string): string {
  return address.replace(/\/\d+$/, '');
}

function normalized(normalize: (spelling: string) => string | undefined, wanted: string): z.ZodType<string, unknown> {
  return text(
    z
      .string()
      .refine((value) => normalize(value) !== undefined, { error: ({ input }) => `"${input}" is not ${wanted}` })
      .overwrite((value) => normalize(value) ?? value),
  );
}

export const macAddress = normalized(normalizeMac, 'a MAC address such as 52:54:00:12:34:56');
export const ipAddress = normalized(normalizeIp, 'an IP address');
export const ipAddressOrNone = normalized(
  (spelling) => (/^none$/i.test(spelling) ? 'none' : normalizeIp(spelling)),
  'an IP address',
);
export const prefixedAddress = normalized(
  normalizePrefixed,
  'an address with its prefix length, such as 192.0.2.11/24',
);

export interface Endpoint {
  host: string;
  port: number;
}

/** `host:port`, `[::1]:port`, or `:port` for every IPv4 address. */
export function parseEndpoint(spelling: string): Endpoint | undefined {
  const match = /^(?:\[([0-9a-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(spelling);
  if (!match || Number(match[3]) > 65535) return undefined;
  return { host: match[1] ?? (match[2] || '0.0.0.0'), port: Number(match[3]) };
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return `${isIpv6(host) ? `[${host}]` : host}:${port}`;
}

export function isWildcard(host: string): boolean {
  return ['0.0.0.0', '::', '[::]'].includes(host);
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[?::1\]?)$/.test(host);
}

/** Undefined for anything but an IPv4 netmask. */
export function prefixLengthOf(netmask: string): number | undefined {
  if (!ipaddr.IPv4.isValidFourPartDecimal(netmask)) return undefined;
  return ipaddr.IPv4.parse(netmask).prefixLengthFromSubnetMask() ?? undefined;
}

export function netmaskOf(prefixLength: number): string {
  return ipaddr.IPv4.subnetMaskFromPrefixLength(prefixLength).toString();
}
