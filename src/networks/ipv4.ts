/** An address as a number, so that it can be compared and counted. The spelling must be valid. */
export function toNumber(address: string): number {
  return address.split('.').reduce((sum, octet) => sum * 256 + Number(octet), 0);
}

export function toAddress(value: number): string {
  return `${value >>> 24}.${(value >>> 16) & 255}.${(value >>> 8) & 255}.${value & 255}`;
}

/** Both ends belong to it. */
export interface Span {
  first: number;
  last: number;
}

export interface Subnet extends Span {
  prefix: number;
  mask: string;
}

export function subnetOf(cidr: string): Subnet {
  const [address = '', bits] = cidr.split('/');
  const size = 2 ** (32 - Number(bits));
  const first = Math.floor(toNumber(address) / size) * size;
  return { first, last: first + size - 1, prefix: Number(bits), mask: toAddress(2 ** 32 - size) };
}

export function cidrOf({ first, prefix }: Subnet): string {
  return `${toAddress(first)}/${prefix}`;
}

/** Without the network and broadcast addresses, which a /31 does not have (RFC 3021). */
export function hostsOf({ first, last, prefix }: Subnet): Span {
  return prefix >= 31 ? { first, last } : { first: first + 1, last: last - 1 };
}

export function contains({ first, last }: Span, address: string): boolean {
  const value = toNumber(address);
  return value >= first && value <= last;
}

export function overlap(a: Span, b: Span): boolean {
  return a.first <= b.last && b.first <= a.last;
}
