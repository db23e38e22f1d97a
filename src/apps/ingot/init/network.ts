import { readFile } from 'node:fs/promises';
import { isIPv4 } from 'node:net';
import { isIpv6, normalizePrefixed } from '../../../contract/schema/addresses.ts';
import { IngotError, messageOf, refusal } from '../../../contract/schema/errors.ts';
import { type DhcpMode, dhcpModes, type NetworkSpec, networkSchema } from '../../../contract/schema/network.ts';
import { cidrOf, contains, sizeOf, subnetOf } from '../../../contract/schema/subnets.ts';
import { parse } from '../../../contract/schema/validate.ts';
import { defaultGateway, findDhcpServers, hostLinks, type Link } from '../../../features/netboot/index.ts';
import { networkProblems, withDefaults } from '../../../features/networks/index.ts';
import type { Ask, InitOptions } from './options.ts';
import { chooseRange } from './pool.ts';

/** Interfaces that container and VM managers create. They are used only when named. */
const PRIVATE_LINKS = /^(docker|virbr|veth|cni|flannel|podman|lxcbr|lxdbr|vnet|br-[0-9a-f]{12})/;

const addressesOf = ({ addresses }: Link): string[] => addresses.map(({ address, prefix }) => `${address}/${prefix}`);

async function chooseLink(given: string | undefined, ask: Ask): Promise<Link> {
  const links = (await hostLinks()).filter(({ ethernet }) => ethernet);
  const usual = links.filter(({ name }) => !PRIVATE_LINKS.test(name));
  const cabled = usual.filter(({ carrier }) => carrier);
  const choices = links.map(({ name }) => name);
  if (links.length === 0) throw new IngotError('failed', 'this host has no Ethernet interface');
  if (!given) {
    for (const link of usual)
      console.log(
        `Found ${link.name}: ${addressesOf(link).join(', ') || 'no address'}${link.carrier ? '' : ', no link'}`,
      );
  }
  // With several, do not guess: a DHCP server on the wrong interface breaks that network.
  const proposal = cabled.length === 1 ? cabled[0]?.name : undefined;
  const name = given ?? (await ask({ text: "The machines' interface", flag: '--interface', proposal, choices }));
  const link = links.find((each) => each.name === name);
  if (link) return link;
  throw new IngotError('invalid', `${name} is no interface that Ingot can serve. This host has ${choices.join(', ')}`);
}

async function chooseAddress(given: string | undefined, link: Link, ask: Ask): Promise<[string, string]> {
  const text = `This host's address on ${link.name}, such as 192.0.2.1/24`;
  const answer = given ?? addressesOf(link)[0] ?? (await ask({ text, flag: '--address' }));
  const [address, prefix] = normalizePrefixed(answer)?.split('/') ?? [];
  if (address && Number(prefix) > 0 && sizeOf(subnetOf(answer)) > 1) return [address, cidrOf(subnetOf(answer))];
  throw new IngotError('invalid', `${answer} is not an address with its subnet's prefix, such as 192.0.2.1/24`);
}

async function chooseMode(given: DhcpMode | undefined, link: Link, cidr: string, ask: Ask): Promise<DhcpMode> {
  if (given && (given !== 'managed' || isIpv6(cidr))) return given;
  if (isIpv6(cidr)) {
    const text = 'DHCPv6: Ingot hands out addresses, or leaves that to your server. It cannot look for one';
    return (await ask({ text, flag: '--mode', choices: ['managed', 'external'] })) as DhcpMode;
  }
  console.log(`Looking for a DHCP server on ${link.name}`);
  const servers = await findDhcpServers(link).catch((error: unknown) => {
    console.log(`Cannot look: ${messageOf(error)}`);
    return undefined;
  });
  if (servers) console.log(servers.length > 0 ? `${servers.join(', ')} hands out addresses there` : 'None answered');
  const proposal = servers && (servers.length > 0 ? 'proxy' : 'managed');
  const text = 'DHCP: Ingot hands out addresses, adds boot information beside your server, or leaves both to it';
  const mode = given ?? ((await ask({ text, flag: '--mode', proposal, choices: dhcpModes })) as DhcpMode);
  if (mode === 'managed' && servers?.length)
    console.error(`warning: two DHCP servers on one network disturb each other. Stop ${servers.join(', ')}`);
  return mode;
}

/** A resolver on loopback, such as systemd's, is of no use to other machines. */
async function hostNameservers(): Promise<string[] | undefined> {
  for (const path of ['/etc/resolv.conf', '/run/systemd/resolve/resolv.conf']) {
    const words = (await readFile(path, 'utf8').catch(() => '')).match(/(?<=^nameserver\s+)\S+/gm) ?? [];
    const servers = words.filter((word) => isIPv4(word) && !word.startsWith('127.'));
    if (servers.length > 0) return servers.slice(0, 8);
  }
  return undefined;
}

/** Asks for whatever the options leave open, and checks the result as the server will. */
export async function planNetwork(options: InitOptions, ask: Ask): Promise<NetworkSpec> {
  const link = await chooseLink(options.interface, ask);
  const [address, cidr] = await chooseAddress(options.address, link, ask);
  const mode = await chooseMode(options.mode, link, cidr, ask);
  const own = link.addresses.map((each) => each.address);
  // An address that the interface has is not stored, so that the Network follows it if it changes.
  const named = !link.up || !own.includes(address) ? { address, assignAddress: true } : options.address && { address };
  const spec: NetworkSpec = { cidr, interface: link.name, ...named, dhcp: { mode } };
  if (options.discovery) spec.discovery = { enabled: true };

  // In every mode, since a machine with a static address takes them from the Network.
  const router = await defaultGateway(link.name);
  spec.gateway = options.gateway ?? (router && contains(subnetOf(cidr), router) ? router : undefined);
  spec.nameservers = options.nameserver ?? (spec.gateway ? await hostNameservers() : undefined);
  if (mode === 'managed') {
    spec.dhcp.range = await chooseRange(options.range, spec, link, [address, ...own, spec.gateway ?? address], ask);
  } else if (options.range) {
    throw new IngotError('invalid', `--range is for managed mode, and this is ${mode}`);
  }
  const checked = withDefaults(parse(networkSchema.spec, spec));
  const problems = [...networkProblems({ ...checked, address })];
  if (problems.length > 0) throw refusal('invalid', problems);
  return checked;
}
