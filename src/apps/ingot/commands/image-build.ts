import { existsSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Argument, type Command, InvalidArgumentError, Option } from 'commander';
import type { Mirrors } from '../../../../worker-agent/os/mirrors.ts';
import { isHttpUrl } from '../../../contract/protocol/image.ts';
import type { Identity } from '../../../contract/schema/access.ts';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { imageSchema } from '../../../contract/schema/image.ts';
import { recordName } from '../../../contract/schema/record.ts';
import { cacheDir } from '../../../platform/system/directories.ts';
import { examples } from '../../cli/arguments.ts';
import { showImport } from '../../cli/commands/image.ts';
import { connect } from '../../cli/connect.ts';
import { uploadImage } from '../../cli/image/transfer.ts';
import { printable, printData } from '../../cli/output.ts';
import type { ImageRecipe } from '../image-build/build.ts';
import { KUBERNETES_RELEASES } from '../image-build/kubernetes.ts';
import { type ReleaseName, releaseNames } from '../image-build/releases.ts';

interface Options extends Partial<Mirrors> {
  name?: string;
  file?: string;
  replace?: boolean;
  package?: string[];
  kubernetes?: string;
  kubernetesMirror?: string;
  sectorSize: string;
  verbose?: boolean;
}

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

function packageArgument(text: string, earlier: string[] = []): string[] {
  if (!/^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$/.test(text))
    throw new InvalidArgumentError('Give the name of one package, and repeat --package for more.');
  return [...earlier, text];
}

function mirrorArgument(text: string): string {
  if (!isHttpUrl(text) || /[\s#]/.test(text))
    throw new InvalidArgumentError('Give an HTTP(S) URL, such as http://mirror.example/debian.');
  return text;
}

function versionArgument(text: string): string {
  if (!/^v?\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?$/.test(text))
    throw new InvalidArgumentError('Give a whole version, such as v1.34.3.');
  return text.replace(/^v?/, 'v');
}

function nameArgument(text: string): string {
  const problem = recordName.safeParse(text).error?.issues[0];
  if (problem) throw new InvalidArgumentError(`It ${problem.message}.`);
  return text;
}

function fileArgument(text: string): string {
  if (!text.endsWith('.zst'))
    throw new InvalidArgumentError('The image is raw and compressed, so name it NAME.raw.zst.');
  return resolve(text);
}

/** `file` appears only once it is whole. */
async function buildFile(recipe: ImageRecipe, file: string, { verbose }: Options): Promise<void> {
  const { buildImage } = await import('../image-build/build.ts');
  const stopped = new AbortController();
  const stop = (): void => stopped.abort(new IngotError('failed', 'the build was stopped, and has left nothing'));
  const log = (line: string): void => console.error(printable(line));
  const partial = `${file}.${process.pid}.part`;
  for (const signal of STOP_SIGNALS) process.on(signal, stop);
  try {
    await buildImage(recipe, partial, { signal: stopped.signal, log, onLine: verbose ? log : undefined });
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
    for (const signal of STOP_SIGNALS) process.off(signal, stop);
  }
}

async function toFile(recipe: ImageRecipe, file: string, options: Options, command: Command): Promise<void> {
  if (existsSync(file) && !options.replace)
    throw new IngotError('conflict', `${file} exists already. Choose another name, or give --replace`);
  const trial = `${file}.${process.pid}.part`;
  await writeFile(trial, '', { flag: 'wx' }).catch(({ code }: NodeJS.ErrnoException) => {
    throw new IngotError('invalid', `cannot write ${file} (${code}). Choose a directory that exists and is writable`);
  });
  await rm(trial);
  await buildFile(recipe, file, options);
  if (!printData(command, { file })) console.log(`Wrote ${file}. To use it: ingot image add NAME ${file}`);
}

async function toLibrary(recipe: ImageRecipe, options: Options, command: Command): Promise<void> {
  const base = recipe.kubernetes ? `kubernetes-${recipe.kubernetes.version}` : recipe.release;
  const { name = recipe.sectorSize === 4096 ? `${base}-4k` : base, replace } = options;
  const client = connect();
  // Asked first, so that a wrong server, token or name does not cost a build.
  const existing = await client.get(imageSchema, name).catch((error: unknown) => {
    if (!(error instanceof IngotError)) throw error;
    if (error.code === 'not_found') return undefined;
    throw new IngotError(error.code, `${error.message}\nWith sudo, keep your settings by sudo -E. Or give --file`);
  });
  // A project's image may have the name of one of the site's.
  const { project } = await client.request<Identity>('GET', '/whoami');
  if (existing?.status.state === 'ready' && existing.metadata.project === project && !replace)
    throw new IngotError('conflict', `image "${name}" exists already. Choose another with --name, or give --replace`);

  const file = join(cacheDir(), `${name}.raw.zst`);
  await buildFile(recipe, file, options);
  await showImport(command, (bar) => uploadImage(client, name, file, { arch: 'x86_64', replace }, bar)).catch(
    (error: unknown) => {
      const again = `ingot image add ${name} ${file}${replace ? ' --replace' : ''}`;
      throw new IngotError('failed', `${messageOf(error)}\nThe image is built. To add it: ${again}`);
    },
  );
  await rm(file);
}

export function addImageBuildCommand(image: Command): void {
  image
    .command('build')
    .addArgument(new Argument('<release>').choices(releaseNames))
    .description('Build an image with the drivers and firmware of real servers, and put it in the library. Needs root.')
    .option(
      '--name <name>',
      'its name in the library; by default the release or kubernetes-VERSION, with -4k for 4096-byte sectors',
      nameArgument,
    )
    .addOption(
      new Option('-f, --file <file>', 'write NAME.raw.zst instead, with no server')
        .argParser(fileArgument)
        .conflicts('name'),
    )
    .option('--replace', 'replace an image or file of that name')
    .option('--package <name>', 'add a package and what it depends on; repeatable', packageArgument)
    .option(
      '--kubernetes <version>',
      "add containerd, and that version's kubeadm, kubelet and kubectl",
      versionArgument,
    )
    .option('--kubernetes-mirror <url>', `a copy of ${KUBERNETES_RELEASES}`, mirrorArgument)
    .addOption(
      new Option('--sector-size <bytes>', "the disks' logical sector size; 4096 boots under UEFI only")
        .choices(['512', '4096'])
        .default('512'),
    )
    .option('--mirror <url>', "a copy of the distribution's archive, for the build and the machines", mirrorArgument)
    .option('--security-mirror <url>', 'a copy of its security updates', mirrorArgument)
    .option('--verbose', "show what the distribution's tools print")
    .addHelpText(
      'after',
      examples(
        'ingot image build debian-13',
        'ingot image build ubuntu-24.04 --package smartmontools --name base --replace',
        'ingot image build debian-13 --kubernetes v1.34.3',
        'ingot image build debian-13 --sector-size 4096 --file debian-13-4k.raw.zst',
      ),
    )
    .action((release: ReleaseName, options: Options, command: Command) => {
      const { file, mirror, securityMirror, package: packages = [] } = options;
      const sectorSize = options.sectorSize === '4096' ? 4096 : 512;
      const { kubernetes: version, kubernetesMirror } = options;
      if (kubernetesMirror && !version) command.error('--kubernetes-mirror needs --kubernetes VERSION');
      const kubernetes = version ? { version, mirror: kubernetesMirror ?? KUBERNETES_RELEASES } : undefined;
      const recipe: ImageRecipe = { release, sectorSize, packages, mirror, securityMirror, kubernetes };
      return file ? toFile(recipe, file, options, command) : toLibrary(recipe, options, command);
    });
}
