import { existsSync } from 'node:fs';
import { mkdir, readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import type { BootManifest } from '../../src/contract/schema/boot-image.ts';
import { lines, run } from './command.ts';
import { officialMirrors } from './mirrors.ts';

export type Package = NonNullable<BootManifest['packages']>[number];

/** The first release whose Node runs the agent. The host's own release does not matter. */
const release = 'trixie';
const previousRelease = 'bookworm';
const backports = `${release}-backports`;
const components = 'main non-free-firmware';
const keyringPath = '/usr/share/keyrings/debian-archive-keyring.gpg';
// mmdebstrap's checks are about running packages' scripts, and this variant runs none.
const extractOnly = ['--variant=extract', '--mode=chrootless', '--skip=check/chrootless', '--skip=check/qemu'];

/** apt's sources, from a mirror that the user names or from `apt-get indextargets` lines of "label URI". */
export function aptSources(suite: string, hostTargets: string[], mirror?: string): string[] {
  const uri = (label: string): string | undefined =>
    hostTargets.find((target) => target.startsWith(`${label} http`))?.split(' ')[1];
  const main = mirror || uri('Debian');
  if (!main) return [];
  const security = mirror ? undefined : uri('Debian-Security');
  return [
    `deb ${main} ${suite} ${components}`,
    ...(security ? [`deb ${security} ${suite}-security ${components}`] : []),
  ];
}

/** The sources with the backports added, from which apt takes only what is asked for. */
export function withBackports(sources: string[]): string[] {
  return [...sources, `deb ${sources[0]?.split(' ')[1]} ${backports} ${components}`];
}

/** Asks for the package's version in Debian's backports, in place of the release's own. */
export function backported(name: string): string {
  return `${name}/${backports}`;
}

async function aptOutput(program: string, args: string[]): Promise<string[]> {
  return lines(await run(program, args).catch(() => ''));
}

/** From the mirror that the user names, or the host's, or Debian's own. */
async function sourcesFor(suite: string): Promise<string[]> {
  const targets = await aptOutput('apt-get', ['indextargets', '--format', '$(LABEL) $(REPO_URI)']);
  const sources = aptSources(suite, targets, process.env.INGOT_DEBIAN_MIRROR);
  if (sources.length > 0) return sources;
  const { mirror, securityMirror } = await officialMirrors('debian');
  return aptSources(suite, [`Debian ${mirror}`, `Debian-Security ${securityMirror}`]);
}

export async function mainMirror(): Promise<string> {
  return (await sourcesFor(release))[0]?.split(' ')[1] ?? '';
}

/** For mmdebstrap: the host's proxy, and its view of an archive's dates. */
export async function aptOptions(): Promise<string[]> {
  const settings = await aptOutput('apt-config', ['dump']);
  const kept = settings.filter((line) => /^Acquire::(https?::|Check-(Valid-Until|Date) )/i.test(line));
  return [...kept, 'Acquire::Retries "3";'].map((setting) => `--aptopt=${setting}`);
}

/** Runs mmdebstrap with the host's mirrors and proxy. */
async function mmdebstrap(suite: string, target: string, keyring: string, options: string[]): Promise<void> {
  const sources = await sourcesFor(suite);
  const needsBackports = options.some((option) => option.includes(backported('')));
  await run('mmdebstrap', [
    ...options,
    `--keyring=${keyring}`,
    `--components=${components}`,
    ...(await aptOptions()),
    suite,
    target,
    ...(needsBackports ? withBackports(sources) : sources),
  ]);
}

/** An older host lacks the release's keys. They are then taken from the previous release, which it can verify. */
async function releaseKeyring(scratch: string): Promise<string> {
  const keyring = process.env.INGOT_DEBIAN_KEYRING || keyringPath;
  if ((await readFile(keyring)).includes(release)) return keyring;
  await mmdebstrap(previousRelease, scratch, keyring, [...extractOnly, '--include=debian-archive-keyring']);
  return join(scratch, keyringPath);
}

/** Installs Debian in `target`, which must be in a scratch directory. apt checks each package against Debian's keys. */
export async function bootstrap(target: string, packages: string[], options: string[]): Promise<void> {
  const keyring = await releaseKeyring(`${target}.keys`);
  await mmdebstrap(release, target, keyring, [...options, `--include=${packages.join(',')}`]);
}

/** Debian's packages put everything under /usr and rely on these links. */
export async function linkUsr(root: string): Promise<void> {
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) {
    await mkdir(join(root, 'usr', name), { recursive: true });
    if (!existsSync(join(root, name))) await symlink(`usr/${name}`, join(root, name));
  }
}

/** Unpacks packages and their dependencies. None of their code runs, so it needs no root and works for any architecture. */
export async function extractPackages(target: string, architecture: string, packages: string[]): Promise<Package[]> {
  const listing = '--extract-hook=cd "$1"/var/cache/apt/archives && sha256sum *.deb >"$1"/packages.sha256';
  await bootstrap(target, packages, [...extractOnly, `--architectures=${architecture}`, listing]);
  await linkUsr(target);
  return lines(await readFile(join(target, 'packages.sha256'), 'utf8')).map((line) => {
    const [sha256 = '', name = '', version = ''] = line.split(/ +|_/);
    return { name, version: decodeURIComponent(version), sha256 };
  });
}
