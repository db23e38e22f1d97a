import { type Command, Option } from 'commander';
import { dhcpModes } from '../../../contract/schema/network.ts';
import { collect, examples } from '../../cli/arguments.ts';
import type { InitOptions } from '../init/options.ts';
import { addServerOptions } from '../local-server.ts';

export function addInitCommand(program: Command): void {
  const init = program
    .command('init')
    .summary('Set this host up to provision the machines on one of its networks.')
    .description(
      'Set this host up to provision the machines on one of its networks: a Network, the boot image and your SSH key. ' +
        'It asks what the flags leave open, and --yes takes its proposals. The server need not be running.',
    )
    .option('--interface <name>', "this host's interface on the machines' network")
    .option('--address <address/prefix>', "this host's address there; Ingot adds it if the interface lacks it")
    .addOption(
      new Option('--mode <mode>', 'by default proxy if a DHCP server answers there, else managed').choices(dhcpModes),
    )
    .option('--range <first,last>', 'the pool, in managed mode')
    .option('--gateway <address>', "by default this host's own on that interface, if any")
    .option('--nameserver <address>', "by default this host's, if there is a gateway; repeatable", collect)
    .option('--discovery', 'boot every unknown machine into the agent, which reports its inventory and writes no disk')
    .option('--name <name>', "the Network's name", 'provisioning')
    .option('--ssh-key <file>', 'public keys for the systems that it installs; by default yours in ~/.ssh')
    .option('--no-ssh-key', 'store no key')
    .option('--no-build', 'do not build the boot image, even if there is none')
    .option('--dry-run', 'say what it would do, and change nothing');
  addServerOptions(init, 'data-dir')
    .addHelpText(
      'after',
      examples('sudo ingot init', 'sudo ingot init --interface eth1 --address 192.0.2.1/24 --mode managed --yes'),
    )
    .action(async (options: InitOptions, command: Command) => (await import('../init/run.ts')).init(options, command));
}
