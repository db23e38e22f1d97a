import { type Command, Option } from 'commander';
import type { DemoOptions } from '../../lab/demo.ts';

const examples = `
It needs root and QEMU, and touches none of this host's disks or networks.

Examples:
  npm run demo                         install a virtual machine, log in, clean up
  npm run demo -- --keep               leave it all running, until Ctrl-C`;

export function addDemoCommand(program: Command): void {
  program
    .command('demo')
    .description('Netboot a virtual machine on a private network, install Debian on it and log in')
    .option('--keep', 'leave the server and the machine running, to explore')
    .addOption(new Option('--firmware <kind>', "the machine's firmware").choices(['bios', 'uefi']).default('bios'))
    .addHelpText('after', examples)
    .action(async (options: DemoOptions) => {
      const { demo } = await import('../../lab/demo.ts');
      await demo(options);
    });
}
