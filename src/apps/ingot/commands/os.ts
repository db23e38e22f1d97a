import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import {
  type ArchitectureName,
  architectureNames,
  bootFiles,
  type SiteAdditions,
} from '../../../contract/schema/boot-image.ts';
import { defaultDataDir } from '../../../platform/system/directories.ts';
import { collect, examples } from '../../cli/arguments.ts';

interface Options {
  dataDir: string;
  arch: ArchitectureName;
  kernel?: SiteAdditions['kernel'];
  package?: string[];
  module?: string[];
  firmware?: string[];
  ca?: string[];
  proxy?: string;
  direct?: string;
  plain?: boolean;
  refresh?: boolean;
}

/** Undefined if the flags say nothing of them. */
function additionsOf(options: Options): SiteAdditions | undefined {
  const { kernel, package: packages, module: modules, firmware, ca, proxy, direct, plain } = options;
  const site = { kernel, packages, modules, firmware, ca, proxy, direct };
  return plain || Object.values(site).some((value) => value !== undefined) ? site : undefined;
}

async function build(options: Options): Promise<void> {
  const { dataDir, arch, refresh } = options;
  const { bootDirectory, buildBootImage } = await import('../../../../worker-agent/os/build.ts');
  const manifest = await buildBootImage({ dataDir, arch, site: additionsOf(options), refresh, log: console.error });
  console.log(`Boot image with Linux ${manifest.kernelVersion} in ${resolve(bootDirectory(dataDir, arch))}`);
  for (const { name, size } of bootFiles(manifest))
    console.log(`  ${name.padEnd(18)}${(size / 1e6).toFixed(1).padStart(6)} MB`);
  for (const [name, value] of Object.entries(manifest.site ?? {}))
    if (value) console.log(`With ${name}: ${[value].flat().join(', ')}`);
}

export function addOsCommands(program: Command): void {
  program
    .command('os')
    .description('The in-memory Linux in which the agent runs')
    .command('build')
    .description(
      "Build the boot image from Debian's packages, into the server's data directory. " +
        'With no flag that adds something, it keeps the additions of the last build.',
    )
    .addOption(
      new Option('--data-dir <directory>', "the server's data directory")
        .env('INGOT_DATA_DIR')
        .default(defaultDataDir(), 'as for `ingot server`'),
    )
    .addOption(
      new Option('--arch <arch>', "the machines', whatever this host's").choices(architectureNames).default('x86_64'),
    )
    .addOption(
      new Option(
        '--kernel <source>',
        "take a newer kernel and firmware from Debian's backports, for new hardware",
      ).choices(['backports']),
    )
    .option('--package <name>', 'add a Debian package and what it depends on; repeatable', collect)
    .option('--module <name|file>', "add and load a module of Debian's kernel, or a .ko file; repeatable", collect)
    .option('--firmware <path>', 'add a firmware file, or a directory laid out like /lib/firmware; repeatable', collect)
    .option('--ca <file>', 'trust these certificates for downloads; repeatable', collect)
    .option('--proxy <url>', "an HTTP proxy for the agent's downloads")
    .option('--direct <list>', 'hosts, domains and subnets that it reaches without the proxy')
    .option('--plain', 'drop the additions of the last build')
    .option('--refresh', 'fetch the packages again, even if an earlier build is cached')
    .addHelpText(
      'after',
      examples(
        'ingot os build',
        'ingot os build --arch aarch64',
        'ingot os build --kernel backports',
        'ingot os build --package smartmontools --module lpfc --ca site-ca.pem --proxy http://192.0.2.8:3128',
        'ingot os build --refresh',
      ),
    )
    .action(build);
}
