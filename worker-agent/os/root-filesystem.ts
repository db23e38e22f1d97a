import { existsSync } from 'node:fs';
import { copyFile, cp, lstat, mkdir, readdir, readFile, readlink, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { IngotError } from '../../src/contract/schema/errors.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import type { Architecture } from './architectures.ts';
import { run } from './command.ts';
import { linkUsr } from './debian.ts';
import { driverFiles, kernelVersion } from './drivers.ts';
import { neededLibraries } from './elf.ts';
import { trimIcuData } from './icu.ts';
import { addKoffi } from './koffi.ts';
import { actionPrograms, loadedLibraries } from './programs.ts';

const systemPrograms: Record<string, string[]> = {
  'busybox-static': ['busybox'],
  dash: ['sh'],
  bash: ['bash'],
  kmod: ['modprobe'],
  nodejs: ['node'],
  'dropbear-bin': ['dropbear', 'dropbearkey'],
};
const programs = [...Object.entries(systemPrograms), ...Object.entries(actionPrograms)];

export const rootPackages = [
  ...programs.map(([name]) => name),
  ...Object.keys(loadedLibraries),
  'firmware-linux-free',
  'ca-certificates',
];

/** Copies files out of a tree of unpacked packages, with the targets of their links and their shared libraries. */
class Installer {
  private readonly installed = new Set<string>();

  constructor(
    private readonly tree: string,
    private readonly root: string,
    private readonly libraries: string,
  ) {}

  async file(path: string): Promise<void> {
    if (this.installed.has(path)) return;
    this.installed.add(path);
    const [from, to] = [join(this.tree, path), join(this.root, path)];
    await mkdir(dirname(to), { recursive: true });
    if ((await lstat(from)).isSymbolicLink()) {
      const target = await readlink(from);
      await symlink(target, to);
      return this.file(relative('/', resolve('/', dirname(path), target)));
    }
    await copyFile(from, to);
    const content = await readFile(from);
    if (basename(path).startsWith('libicudata.so')) {
      trimIcuData(content);
      await writeFile(to, content);
    }
    for (const library of neededLibraries(content)) {
      // systemd's programs name a directory of their own for this one.
      await this.file(join(this.libraries, library.startsWith('libsystemd-shared') ? 'systemd' : '', library));
    }
  }

  async program(name: string, debianPackage: string): Promise<void> {
    const path = [`usr/bin/${name}`, `usr/sbin/${name}`].find((candidate) => existsSync(join(this.tree, candidate)));
    if (!path) throw new IngotError('failed', `Debian's package ${debianPackage} has no program ${name}`);
    await this.file(path);
  }
}

/** Debian keeps parts of Node's standard library in other packages, and names their files in libnode. */
async function nodeBuiltins(tree: string, libraries: string): Promise<string[]> {
  const names = (await readdir(join(tree, libraries))).filter((name) => name.startsWith('libnode.so'));
  const code = await Promise.all(names.map((name) => readFile(join(tree, libraries, name), 'latin1')));
  return code.flatMap((text) => text.match(/usr\/share\/nodejs\/[\w/.@-]+\.js/g) ?? []);
}

async function writeCertificates(tree: string, root: string): Promise<void> {
  const directory = join(tree, 'usr/share/ca-certificates/mozilla');
  const names = (await readdir(directory)).sort();
  const certificates = await Promise.all(names.map((name) => readFile(join(directory, name), 'utf8')));
  await mkdir(join(root, 'etc/ssl/certs'), { recursive: true });
  await writeFile(join(root, 'etc/ssl/certs/ca-certificates.crt'), certificates.join('\n'));
  await mkdir(join(root, 'usr/lib/ssl'));
  await symlink('/etc/ssl/certs/ca-certificates.crt', join(root, 'usr/lib/ssl/cert.pem'));
}

/** Fills `root` with the system in which the agent runs. `modules` are added to the standard ones. */
export async function assembleRoot(
  tree: string,
  root: string,
  architecture: Architecture,
  modules: string[],
): Promise<void> {
  const libraries = join('usr/lib', architecture.triplet);
  const version = await kernelVersion(tree);
  const install = new Installer(tree, root, libraries);
  await linkUsr(root);
  for (const [debianPackage, names] of programs) for (const name of names) await install.program(name, debianPackage);
  const files = [
    architecture.interpreter,
    // mkfs.fat and mcopy convert names to a DOS code page.
    ...['gconv-modules.cache', 'IBM437.so', 'IBM850.so'].map((name) => join(libraries, 'gconv', name)),
    ...Object.values(loadedLibraries).flatMap((names) => names.map((name) => join(libraries, name))),
    'etc/mke2fs.conf',
    ...['builtin', 'builtin.modinfo', 'order'].map((name) => `usr/lib/modules/${version}/modules.${name}`),
    ...(await nodeBuiltins(tree, libraries)),
    ...(await driverFiles(tree, modules)),
  ];
  for (const path of files) await install.file(path);
  await run('depmod', ['--basedir', root, version]);
  await writeCertificates(tree, root);
  await addKoffi(root, architecture);
  await cp(packagePath('worker-agent/os/root'), root, { recursive: true });
  for (const path of ['dev', 'proc', 'sys', 'run', 'tmp', 'mnt', 'root', 'var/tmp']) {
    await mkdir(join(root, path), { recursive: true });
  }
}
