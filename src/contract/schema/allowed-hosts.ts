import ipaddr from 'ipaddr.js';
import { normalizeIp, normalizePrefixed } from './addresses.ts';

/** Parses a comma-separated list of subnets and domains. */
export function parseAllowed(list: string): string[] | undefined {
  const entries = list.split(',').map((entry) => entry.trim().toLowerCase());
  const isValid = (entry: string): unknown => normalizePrefixed(entry) ?? /^([\w-]+\.)*[a-z][\w-]*$/.exec(entry);
  return entries.every(isValid) ? entries : undefined;
}

/** A name is matched by its domain and is never resolved, so a BMC that is not allowed causes no traffic at all. */
export function isAllowed(host: string, allowed: string[]): boolean {
  const address = normalizeIp(host) && ipaddr.parse(host);
  if (address && allowed.includes(`${host}/${address.kind() === 'ipv4' ? 32 : 128}`)) return true;
  return allowed.some((entry) => {
    if (!entry.includes('/')) return !address && `.${host}`.endsWith(`.${entry}`);
    const subnet = ipaddr.parseCIDR(entry);
    return address && address.kind() === subnet[0].kind() && address.match(subnet);
  });
}
