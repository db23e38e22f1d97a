import { Argument, type Command, Option } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Sighting } from '../../../contract/schema/explain.ts';
import {
  type DhcpServerName,
  dhcpServers,
  type Lease,
  type Network,
  type NetworkSpec,
  type NetworkStatus,
  networkSchema,
} from '../../../contract/schema/network.ts';
import type { Page } from '../../../contract/schema/record.ts';
import { type Query, recordPath } from '../../client/client.ts';
import { countArgument, examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { confirm, formatTime, print, printData } from '../output.ts';
import { addKindCommand, type KindView } from '../records.ts';

const addressOf = ({ spec, status }: Network): string | undefined =>
  spec.address ?? status.servers.flatMap(({ address }) => address ?? []).join(',');

const view: KindView<NetworkSpec, NetworkStatus> = {
  schema: networkSchema,
  example: 'provisioning',
  columns: {
    name: ({ metadata }) => metadata.name,
    cidr: ({ spec }) => spec.cidr,
    via: ({ spec }) => spec.interface ?? spec.relays?.join(','),
    address: addressOf,
    mode: ({ spec }) => spec.dhcp.mode,
    range: ({ spec, status }) => status.pool && spec.dhcp.range,
    used: ({ status: { pool } }) => pool && `${pool.used} of ${pool.size}`,
    served: ({ status }) => (status.served ? 'yes' : `no: ${status.reason}`),
  },
};

async function switchDiscovery(name: string, state: string, _: unknown, command: Command): Promise<void> {
  const client = connect();
  const { metadata, spec } = await client.get(networkSchema, name);
  const enabled = state === 'on';
  if (
    enabled &&
    !spec.discovery?.enabled &&
    spec.discovery?.rules?.some(({ accept }) => accept && accept.wipe !== false)
  ) {
    const warning = `a rule of ${metadata.name} erases every unknown machine that matches it`;
    if (!(await confirm(command, `${warning}. Go on?`)))
      throw new IngotError('confirmation_required', `${warning}. To confirm, pass --yes`);
  }
  const { labels, revision } = metadata;
  const body = { metadata: { labels, revision }, spec: { ...spec, discovery: { ...spec.discovery, enabled } } };
  const changed = await client.request('PUT', recordPath(networkSchema, metadata.name), { body });
  if (printData(command, changed)) return;
  console.log(`Discovery is ${state} on ${metadata.name}`);
  if (enabled) console.log('Netboot the machines, and compare them with: ingot hardware inventory --phase discovered');
}

export function addNetworkCommands(program: Command): void {
  const network = addKindCommand(program, view);

  network
    .command('leases <name>')
    .description('List who holds which address on a managed network.')
    .addHelpText('after', examples('ingot network leases provisioning'))
    .action(async (name: string, _: unknown, command: Command) => {
      const { items } = await connect().pages<Lease>(recordPath(networkSchema, name, 'leases'));
      print(command, { items }, items, {
        address: ({ address }) => address,
        mac: ({ mac }) => mac,
        hardware: ({ hardware }) => hardware,
        state: ({ state }) => state,
        source: ({ reserved, inherited }) => (reserved ? 'reservation' : inherited ? 'inherited' : 'pool'),
        expires: ({ expiresAt }) => formatTime(expiresAt),
        ...(items.some(({ reason }) => reason) && { reason: ({ reason }: Lease) => reason }),
      });
    });

  network
    .command('forget <name> <address>')
    .description('Free an occupied address, whose host has left or is about to get a Hardware record.')
    .addHelpText('after', examples('ingot network forget provisioning 192.0.2.20'))
    .action(async (name: string, address: string, _: unknown, command: Command) => {
      const freed = await connect().request('POST', recordPath(networkSchema, name, 'forget'), { body: { address } });
      if (!printData(command, freed)) console.log(`Forgot the host at ${address}`);
    });

  network
    .command('seen [network]')
    .description('List the MACs that have been heard, newest first, each with the last thing that happened to it.')
    .option('--unknown', 'only those that no Hardware record has')
    .option('--limit <count>', 'at most this many, up to 1000', countArgument, 100)
    .addHelpText('after', examples('ingot network seen', 'ingot network seen provisioning --unknown'))
    .action(async (name: string | undefined, options: Query, command: Command) => {
      const page = await connect().request<Page<Sighting>>('GET', '/sightings', {
        query: { ...options, network: name },
      });
      print(command, page, page.items, {
        time: ({ at }) => formatTime(at),
        mac: ({ mac }) => mac,
        hardware: ({ hardware }) => hardware,
        network: (sighting) => sighting.network,
        relay: ({ relay }) => relay,
        stage: ({ stage }) => stage,
        message: ({ message }) => message,
      });
    });

  network
    .command('discovery <name>')
    .addArgument(new Argument('<state>').choices(['on', 'off']))
    .description('Switch discovery on or off. While it is on, every unknown machine that netboots stays in the agent.')
    .addHelpText('after', examples('ingot network discovery provisioning on'))
    .action(switchDiscovery);

  network
    .command('config <name>')
    .description("Print what to put in the site's own DHCP server, for a network in external mode.")
    .addOption(new Option('--for <server>', 'only for this server').choices(dhcpServers))
    .addHelpText(
      'after',
      examples('ingot network config office', 'ingot network config office --for dnsmasq > /etc/dnsmasq.d/ingot.conf'),
    )
    .action(async (name: string, options: { for?: DhcpServerName }, command: Command) => {
      const all = await connect().request<Record<string, string>>('GET', recordPath(networkSchema, name, 'config'));
      const texts = options.for ? { [options.for]: all[options.for] } : all;
      if (!printData(command, texts)) process.stdout.write(Object.values(texts).join('\n'));
    });
}
