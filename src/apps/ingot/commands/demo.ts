import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { DemoOptions } from '../../lab/demo.ts';

const examples = `
It needs root and QEMU, and touches none of this host's disks or networks.

Examples:
  npm run demo                         install a virtual machine, log in, clean up
  npm run demo -- --keep               leave it all running, until Ctrl-C
  npm run demo -- --replay FILE        repeat a user's "ingot hardware check" from its report`;

export function addDemoCommand(program: Command): void {
  program
    .command('demo')
    .description('Netboot a virtual machine on a private network, install Debian on it and log in')
    .option('--keep', 'leave the server and the machine running, to explore')
    .addOption(new Option('--firmware <kind>', "the machine's firmware").choices(['bios', 'uefi']).default('bios'))
    .option('--replay <report>', 'install nothing, and check the BMC that a report of "ingot hardware check" holds')
    .addHelpText('after', examples)
    .action(async (options: DemoOptions & { replay?: string }) => {
      // npm runs a script in the clone's root.
      const report = options.replay && resolve(process.env.INIT_CWD ?? '', options.replay);
      if (report) return (await import('../../lab/replay.ts')).replay(report);
      const { demo } = await import('../../lab/demo.ts');
      await demo(options);
    });
}
