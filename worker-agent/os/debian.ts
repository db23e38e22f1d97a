import { existsSync } from 'node:fs';
import { mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { lines, run } from './command.ts';

/** The first release whose Node runs the agent. The host's own release does not matter. */
const suite = 'trixie';
const components = 'main non-free-firmware';
const defaultKeyring = '/usr/share/keyrings/debian-archive-keyring.gpg';

/** apt's sources, from a mirror that the user names or from `apt-get indextargets` lines of "label URI". */
export function aptSources(hostTargets: string[], mirror?: string): string[] {
  const uri = (label: string): string | undefined =>
    hostTargets.find((target) => target.startsWith(`${label} http`))?.split(' ')[1];
  const main = mirror || uri('Debian');
  // With no sources, as on Ubuntu, mmdebstrap takes Debian's own mirrors.
  if (!main) return [];
  const security = mirror ? undefined : uri('Debian-Security');
  return [
    `deb ${main} ${suite} ${components}`,
    ...(security ? [`deb ${security} ${suite}-security ${components}`] : []),
  ];
}

async function askApt(program: string, args: string[]): Promise<string[]> {
  return lines(await run(program, args).catch(() => ''));
}

/** Runs mmdebstrap with the host's mirrors and proxy. apt checks every package against Debian's keys. */
export async function bootstrap(target: string, packages: string[], options: string[]): Promise<void> {
  const targets = await askApt('apt-get', ['indextargets', '--format', '$(LABEL) $(REPO_URI)']);
  const settings = (await askApt('apt-config', ['dump'])).filter((line) =>
    /^Acquire::(https?::|Check-(Valid-Until|Date) )/i.test(line),
  );
  await run('mmdebstrap', [
    ...options,
    `--keyring=${process.env.INGOT_DEBIAN_KEYRING || defaultKeyring}`,
    `--components=${components}`,
    `--include=${packages.join(',')}`,
    ...[...settings, 'Acquire::Retries "3";'].map((setting) => `--aptopt=${setting}`),
    suite,
    target,
    ...aptSources(targets, process.env.INGOT_DEBIAN_MIRROR),
  ]);
}

/** Debian's packages put everything under /usr and count on these links. */
export async function linkUsr(root: string): Promise<void> {
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) {
    await mkdir(join(root, 'usr', name), { recursive: true });
    if (!existsSync(join(root, name))) await symlink(`usr/${name}`, join(root, name));
  }
}

/** Unpacks packages and their dependencies. None of their code runs, so it needs no root and fits any architecture. */
export async function extractPackages(target: string, architecture: string, packages: string[]): Promise<void> {
  await bootstrap(target, packages, ['--mode=chrootless', '--variant=extract', `--architectures=${architecture}`]);
  await linkUsr(target);
}
