import { isIpv6, withoutPrefix } from '../../../contract/schema/addresses.ts';
import type { NetworkInterface } from '../../../contract/schema/interfaces.ts';
import { cidrOf, isLinkLocal6, isOnSubnet, subnetOf } from '../../../contract/schema/subnets.ts';
import { type InterfaceDraft, inNetwork } from './tagging.ts';

export interface Route {
  /** A subnet. A default route has `0.0.0.0/0` or `::/0`. */
  to: string;
  /** Absent if the subnet is on the link itself. */
  via?: string;
  metric?: number;
  /** The system must be told that `via` is a neighbour, because the interface's subnets do not show it. */
  onLink?: boolean;
}

interface Routing {
  routes: Route[];
  dhcpMetric?: number;
}

/** What netplan and NetworkManager give the routes of their first DHCP port. */
const FIRST_DHCP_METRIC = 100;

export const isDefault = ({ to }: Route): boolean => to.endsWith('/0');

const defaultDestination = (via: string): string => (isIpv6(via) ? '::/0' : '0.0.0.0/0');

/** The routes in an interface's record, with its gateway first. */
function writtenRoutes({ gateway, routes = [] }: Pick<NetworkInterface, 'gateway' | 'routes'>): Route[] {
  return [
    ...(gateway && gateway !== 'none' ? [{ to: defaultDestination(gateway), via: gateway }] : []),
    // The kernel refuses a destination that has host bits.
    ...routes.map((route) => ({
      ...route,
      to: route.to === 'default' ? defaultDestination(route.via ?? '') : cidrOf(subnetOf(route.to)),
    })),
  ];
}

function inheritedRoutes({ gateway, networks, addresses }: InterfaceDraft, written: Route[], own: string[]): Route[] {
  const routes: Route[] = [];
  for (const network of networks) {
    const via = gateway === 'none' || own.includes(network.gateway ?? '') ? undefined : network.gateway;
    if ([...written, ...routes].some(({ to }) => to === defaultDestination(network.cidr))) continue;
    const { prefix } = subnetOf(network.cidr);
    const isNarrow = addresses.every((address) => !inNetwork(network, address) || subnetOf(address).prefix > prefix);
    if (via) routes.push({ to: defaultDestination(via), via });
    // With a longer prefix than its Network's and no router, the machine would not reach the rest of the Network.
    else if (isNarrow && !written.some(({ to }) => to === network.cidr)) routes.push({ to: network.cidr });
  }
  return routes;
}

function needsOnLink(via: string, draft: InterfaceDraft, drafts: InterfaceDraft[]): boolean {
  if (isLinkLocal6(via)) return false;
  if (!isOnSubnet(via, draft.addresses)) return true;
  // Of two interfaces in one IPv6 subnet, systemd-networkd finds the router on only one, and waits for ever on the other.
  return isIpv6(via) && drafts.some((other) => other !== draft && isOnSubnet(via, other.addresses));
}

/** Takes the lowest free metric that is at least `wanted`. */
function takeMetric(taken: Set<number>, wanted: number): number {
  let metric = wanted;
  while (taken.has(metric)) metric++;
  taken.add(metric);
  return metric;
}

/**
 * Each interface's routes. No two default routes of a family share a metric, so exactly one is preferred. The record's
 * routes go first and keep any metric that they have, then the Networks', then DHCP's. Otherwise list order decides.
 */
export function routingOf(drafts: InterfaceDraft[]): Map<InterfaceDraft, Routing> {
  const own = drafts.flatMap(({ addresses }) => addresses.map(withoutPrefix));
  const all = drafts.map((draft) => {
    const written = [...new Map(writtenRoutes(draft).map((route) => [JSON.stringify(route), route])).values()];
    return { draft, written, inherited: inheritedRoutes(draft, written, own) };
  });
  const dhcpClients = drafts
    .filter(({ dhcp4, dhcp6, gateway }) => (dhcp4 || dhcp6) && gateway !== 'none')
    .sort((a, b) => Number(Boolean(b.dhcp || b.dhcp6)) - Number(Boolean(a.dhcp || a.dhcp6)))
    // With DHCPv6 an advertised route comes whatever the record says, so it goes last.
    .concat(drafts.filter(({ dhcp6, gateway }) => dhcp6 && gateway === 'none'));

  const used = new Set<number>();
  for (const ipv6 of [false, true]) {
    const competes = (route: Route): boolean => isDefault(route) && isIpv6(route.to) === ipv6;
    const written = all.flatMap((each) => each.written).filter(competes);
    const inherited = all.flatMap((each) => each.inherited).filter(competes);
    // A router may advertise an IPv6 route on any other link.
    // NetworkManager takes DHCP's route even where the record says `gateway: none`.
    const dynamicRoutes = ipv6 && drafts.length > 1 ? 1 : drafts.filter(({ dhcp4, dhcp6 }) => dhcp4 || dhcp6).length;
    if (written.length + inherited.length + dynamicRoutes === 1) continue;
    const taken = new Set<number>();
    const numbered = written.filter(({ metric }) => metric !== undefined);
    const unnumbered = written.filter(({ metric }) => metric === undefined);
    // For IPv6 the kernel reads 0 as 1024.
    for (const route of numbered) route.metric = takeMetric(taken, route.metric || Number(ipv6));
    for (const route of unnumbered) route.metric = takeMetric(taken, 1);
    for (const route of inherited) route.metric = takeMetric(taken, Math.max(1, ...taken));
    for (const metric of taken) used.add(metric);
  }
  // One metric serves both families, because netplan takes no more for an interface.
  const isContested = dhcpClients.length > 1 || used.size > 0;
  const dhcpMetrics = new Map(
    isContested ? dhcpClients.map((draft) => [draft, takeMetric(used, FIRST_DHCP_METRIC)]) : [],
  );

  return new Map(
    all.map(({ draft, written, inherited }) => {
      const routes = [...written, ...inherited];
      for (const route of routes) if (route.via && needsOnLink(route.via, draft, drafts)) route.onLink = true;
      return [draft, { routes, dhcpMetric: dhcpMetrics.get(draft) }];
    }),
  );
}
