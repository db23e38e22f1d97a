import { createHash } from 'node:crypto';
import type { SystemFile } from '../../../../contract/protocol/network-files.ts';
import { isIpv6 } from '../../../../contract/schema/addresses.ts';
import { unique } from '../../../../contract/schema/collections.ts';
import type { CompleteInterface, Route } from '../../../networks/index.ts';
import { formatIni, type Section } from './ini.ts';
import { bondMacOf, idOf } from './links.ts';

// NetworkManager's profiles, as in nm-settings-keyfile(5).

/** After a timeout NetworkManager would take the link down, and with it every VLAN on it. */
const FOR_EVER = 2 ** 31 - 1;
/** Above that of a profile that cloud-init or an installer has left in the image. */
const PRIORITY = 200;

const list = (items: string[]): string | undefined => items.map((item) => `${item};`).join('') || undefined;

function uuidOf(id: string): string {
  const hex = createHash('sha256').update(`ingot ${id}`).digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}

function methodOf({ addresses, dhcp4, dhcp6, acceptRa }: CompleteInterface, ipv6: boolean): string {
  const hasAddress = addresses.some((address) => isIpv6(address) === ipv6);
  if (!ipv6) return dhcp4 ? 'auto' : hasAddress ? 'manual' : 'disabled';
  if (dhcp6) return acceptRa === false ? 'dhcp' : 'auto';
  if (acceptRa) return 'auto';
  if (hasAddress) return 'manual';
  // A link with nothing else to get would never finish waiting for a router.
  return acceptRa === undefined && (dhcp4 || addresses.length > 0) ? 'auto' : 'link-local';
}

const hasFamily = (nic: CompleteInterface, ipv6: boolean): boolean => !/disabled|link-local/.test(methodOf(nic, ipv6));

/** A profile takes name servers only of a family that it has. The others go to the first profile that has it. */
function nameserversOf(nic: CompleteInterface, all: CompleteInterface[], ipv6: boolean): string[] {
  const isFirst = nic === all.find((other) => hasFamily(other, ipv6));
  const sources = [nic, ...(isFirst ? all.filter((other) => !hasFamily(other, ipv6)) : [])];
  return unique(sources.flatMap(({ nameservers }) => nameservers)).filter((server) => isIpv6(server) === ipv6);
}

function routeKeys({ to, via, metric, onLink }: Route, index: number): Section {
  // With no metric it gets the kernel's, and not one that NetworkManager chooses by the kind of link.
  const [noRouter, usualMetric] = isIpv6(to) ? ['::', 1024] : ['0.0.0.0', 0];
  return {
    [`route${index + 1}`]: `${to},${via ?? noRouter},${metric ?? usualMetric}`,
    [`route${index + 1}_options`]: onLink ? 'onlink=true' : undefined,
  };
}

function ipSection(nic: CompleteInterface, all: CompleteInterface[], ipv6: boolean): Section {
  const method = methodOf(nic, ipv6);
  const basics = { method, 'addr-gen-mode': ipv6 ? 'eui64' : undefined };
  if (!hasFamily(nic, ipv6)) return basics;
  const addresses = nic.addresses.filter((address) => isIpv6(address) === ipv6);
  const usesDhcp = ipv6 ? nic.dhcp6 : nic.dhcp4;
  const dhcp: Section = {
    // The lease that the machine netbooted with.
    'dhcp-client-id': ipv6 ? undefined : 'mac',
    'dhcp-timeout': FOR_EVER,
    // Otherwise a router advertisement makes the system online before it has its lease.
    'may-fail': nic.optional || (ipv6 && nic.dhcp4) ? undefined : false,
    'route-metric': nic.dhcpMetric,
    'ignore-auto-routes': !ipv6 && nic.dhcpIgnores?.includes('routes') ? true : undefined,
    'ignore-auto-dns': nic.dhcpIgnores?.includes('nameservers') || undefined,
  };
  return {
    ...basics,
    ...Object.fromEntries(addresses.map((address, index) => [`address${index + 1}`, address])),
    ...Object.assign({}, ...nic.routes.filter(({ to }) => isIpv6(to) === ipv6).map(routeKeys)),
    dns: list(nameserversOf(nic, all, ipv6)),
    'dns-search': list(nic.search),
    'ra-timeout': ipv6 && method === 'auto' ? FOR_EVER : undefined,
    ...(usesDhcp && dhcp),
  };
}

/** NetworkManager refuses a whole profile for an option that the mode does not have. */
function bondSection({ mode, lacpRate, hashPolicy }: NonNullable<CompleteInterface['bond']>): Section {
  return {
    mode,
    miimon: 100,
    lacp_rate: mode === '802.3ad' ? lacpRate : undefined,
    xmit_hash_policy: ['802.3ad', 'balance-xor', 'balance-tlb'].includes(mode) ? hashPolicy : undefined,
  };
}

function profileOf(nic: CompleteInterface, all: CompleteInterface[]): Record<string, Section | undefined> {
  const { name, mac, bond, vlan, mtu } = nic;
  const controller = all.find((other) => name && other.bond?.members.includes(name));
  const parent = all.find((other) => vlan && other.name === vlan.link);
  return {
    connection: {
      id: idOf(nic, all),
      uuid: uuidOf(idOf(nic, all)),
      type: bond ? 'bond' : vlan ? 'vlan' : 'ethernet',
      // A port is found by its MAC, so that it works even if it appears too late to be renamed.
      'interface-name': mac ? undefined : name,
      'autoconnect-priority': PRIORITY,
      'autoconnect-retries': 0,
      master: controller?.name,
      'slave-type': controller && 'bond',
    },
    ethernet: { 'mac-address': mac, 'cloned-mac-address': bondMacOf(nic, all), mtu },
    bond: bond && bondSection(bond),
    vlan: vlan && { id: vlan.id, parent: parent?.mac ? uuidOf(vlan.link) : vlan.link },
    ipv4: controller ? undefined : ipSection(nic, all, false),
    ipv6: controller ? undefined : ipSection(nic, all, true),
  };
}

export function keyfilesOf(interfaces: CompleteInterface[]): SystemFile[] {
  return [
    ...interfaces.map((nic) => ({
      path: `/etc/NetworkManager/system-connections/ingot-${idOf(nic, interfaces)}.nmconnection`,
      content: formatIni(profileOf(nic, interfaces)),
      mode: 0o600,
    })),
    {
      path: '/etc/NetworkManager/conf.d/50-ingot.conf',
      content: `# A port that has no profile does not use DHCP.\n${formatIni({ main: { 'no-auto-default': '*' } })}`,
      mode: 0o644,
    },
  ];
}
