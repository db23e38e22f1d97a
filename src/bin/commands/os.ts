import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { defaultDataDir } from '../../system/directories.ts';

const examples = `
Examples:
  ingot os build                       build, or reuse the last build with the present agent
  ingot os build --refresh             pick up Debian's security updates`;

export function addOsCommands(program: Command): void {
  program
    .command('os')
    .description('The in-memory Linux in which the agent runs')
    .command('build')
    .description("Build the boot image from Debian's packages, into the server's data directory")
    .addOption(
      new Option('--data-dir <directory>', "the server's data directory")
        .env('INGOT_DATA_DIR')
        .default(defaultDataDir(), 'as for `ingot server`'),
    )
    .option('--refresh', 'fetch the packages again, even if an earlier build is cached')
    .addHelpText('after', examples)
    .action(async ({ dataDir, refresh }: { dataDir: string; refresh?: boolean }) => {
      const { bootDirectory, bootFiles, buildBootImage } = await import('../../../worker-agent/os/build.ts');
      const manifest = await buildBootImage({ dataDir, refresh, log: console.error });
      console.log(`Boot image with Linux ${manifest.kernelVersion} in ${resolve(bootDirectory(dataDir))}`);
      for (const { name, size } of bootFiles(manifest)) {
        console.log(`  ${name.padEnd(16)}${(size / 1e6).toFixed(1).padStart(6)} MB`);
      }
    });
}
