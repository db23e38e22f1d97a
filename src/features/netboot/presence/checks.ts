import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import { contains, hostsOf, sizeOf } from '../../../contract/schema/subnets.ts';
import type { Database } from '../../../platform/db/database.ts';
import type { Log } from '../../../platform/system/log.ts';
import { checksAddresses, type Presence, poolOf, recordHosts } from '../../networks/index.ts';
import type { KnownNetwork } from '../network-directory.ts';
import { hostLinks, type Link } from '../sockets/host.ts';
import { findHosts, HostFinder, MAX_SEARCHED } from './finder.ts';
import { linkProbe, pingProbe } from './probes.ts';

const NOBODY: Presence = { answered: false, macs: [] };

/** This host's link on the subnet. It may have one even if the Network is served through relays. */
async function linkOn({ spec, subnet }: KnownNetwork): Promise<Link | undefined> {
  const isOnSubnet = ({ name, addresses }: Link): boolean =>
    spec.interface
      ? name === spec.interface
      : addresses.some(({ address, prefix }) => prefix <= subnet.prefix && contains(subnet, address));
  return (await hostLinks()).find((link) => link.ethernet && isOnSubnet(link));
}

/** Finds the hosts that use a managed Network's addresses with no lease from Ingot. */
export class AddressChecks {
  private readonly finders = new WeakMap<KnownNetwork, HostFinder>();
  private readonly searched = new WeakSet<KnownNetwork>();
  private readonly warned = new WeakSet<KnownNetwork>();
  private readonly stopping = new AbortController();

  constructor(
    private readonly db: Database,
    private readonly log: Log,
  ) {}

  /** A ping is sent from `server`. If Ingot cannot ask, it takes the address to be free, so that DHCP goes on. */
  async check(network: KnownNetwork, server: string, address: string): Promise<Presence> {
    if (!checksAddresses(network.spec)) return NOBODY;
    const finder =
      this.finders.get(network) ??
      new HostFinder(async () => {
        const link = await linkOn(network);
        return link ? linkProbe(link, isIpv6(server)) : pingProbe(server);
      });
    this.finders.set(network, finder);
    return finder.check(address).catch((error: unknown) => {
      this.warn(network, error);
      return NOBODY;
    });
  }

  /**
   * Notes once which hosts are on an attached IPv4 subnet. They may have their leases from the server before Ingot,
   * and firmware and many clients do not say after a restart which address they had. Never rejects.
   */
  async search(network: KnownNetwork): Promise<void> {
    const { name, spec, subnet } = network;
    if (!checksAddresses(spec) || !spec.interface || isIpv6(spec.cidr) || this.searched.has(network)) return;
    this.searched.add(network);
    try {
      const link = await linkOn(network);
      if (!link) return;
      if (!link.carrier) return void this.searched.delete(network);
      const span = (sizeOf(subnet) > MAX_SEARCHED && poolOf(spec)) || hostsOf(subnet);
      const hosts = await findHosts(link, span, this.stopping.signal);
      if (hosts.length === 0) return;
      await recordHosts(this.db, network, hosts);
      this.log.info({ network: name, hosts: hosts.length }, 'found hosts on a network');
    } catch (error) {
      this.searched.delete(network);
      if (!this.stopping.signal.aborted) this.warn(network, error);
    }
  }

  close(): void {
    this.stopping.abort();
  }

  private warn(network: KnownNetwork, error: unknown): void {
    if (this.warned.has(network)) return;
    this.warned.add(network);
    this.log.warn({ network: network.name, error: messageOf(error) }, 'cannot check whether addresses are in use');
  }
}
