import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { contains, hostsOf, type Span, sizeOf, subnetOf } from '../../../contract/schema/subnets.ts';
import { findHosts, type Link, MAX_SEARCHED } from '../../../features/netboot/index.ts';
import { formatRange, poolOf, proposePool, usualPool } from '../../../features/networks/index.ts';
import type { Ask } from './options.ts';

const MAX_SHOWN = 12;

function listed(addresses: string[]): string {
  const more = addresses.length - MAX_SHOWN;
  return addresses.slice(0, MAX_SHOWN).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** All of a small subnet. Of a large one, the part in which a pool would be proposed. */
function spanToSearch(cidr: string): Span {
  const all = hostsOf(subnetOf(cidr));
  if (sizeOf(all) <= MAX_SEARCHED) return all;
  const { first } = isIpv6(cidr) ? usualPool(cidr) : all;
  return { first, last: first + BigInt(MAX_SEARCHED - 1) };
}

async function hostsIn(span: Span, link: Link): Promise<string[]> {
  console.log(`Looking for hosts on ${link.name}, from ${formatRange(span).replace(',', ' to ')}`);
  try {
    const hosts = (await findHosts(link, span)).map(({ address }) => address);
    console.log(hosts.length > 0 ? `In use: ${listed(hosts)}. Hosts that are off cannot be seen` : 'No host answered');
    return hosts;
  } catch (error) {
    console.log(`Cannot look: ${messageOf(error)}`);
    return [];
  }
}

/** The pool of a managed Network. A proposal holds no address of a running host, and none of those `taken`. */
export async function chooseRange(
  given: string | undefined,
  spec: NetworkSpec,
  link: Link,
  taken: string[],
  ask: Ask,
): Promise<string> {
  const span = spanToSearch(spec.cidr);
  const hosts = await hostsIn(span, link);
  const proposed = proposePool(spec.cidr, taken, hosts, span);
  const proposal = proposed && formatRange(proposed);
  const range = given ?? (await ask({ text: 'The addresses to hand out', flag: '--range', proposal }));
  const pool = poolOf({ ...spec, dhcp: { mode: 'managed', range } });
  const inside = hosts.filter((host) => pool && contains(pool, host));
  if (inside.length > 0)
    console.log(`In use inside the range: ${listed(inside)}. Ingot gives no other client an address that answers`);
  return range;
}
