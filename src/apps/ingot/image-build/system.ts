import { chmod, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { aptOptions, extractPackages } from '../../../../worker-agent/os/debian.ts';
import type { AptSource, Release } from './releases.ts';
import { inSandbox, PREPARE_ROOT, type SandboxOptions } from './sandbox.ts';
import { GRUB_INSTALL } from './system-files.ts';

/** The host's keyring, if it has the release's keys. Otherwise Debian 13's package, which apt verifies. */
export async function findKeyring({ distribution, codename }: Release, scratch: string): Promise<string> {
  const { id, keyring } = distribution;
  const own = await readFile(keyring.path).catch(() => undefined);
  // Debian has a key for each release, and Ubuntu one for all.
  if (own?.includes(id === 'debian' ? codename : 'Signing Key (2018)')) return keyring.path;
  await extractPackages(join(scratch, 'keys'), 'amd64', [keyring.package]);
  return join(scratch, 'keys', keyring.path);
}

export interface Installation {
  release: Release;
  sources: AptSource[];
  packages: string[];
  keyring: string;
}

export async function installPackages(root: string, what: Installation, sandbox: SandboxOptions): Promise<void> {
  const { release, sources, packages, keyring } = what;
  const components = release.distribution.components.join(' ');
  const args = [
    ...['--verbose', '--mode=root', '--variant=apt', '--architectures=amd64', '--dpkgopt=force-unsafe-io'],
    `--keyring=${keyring}`,
    `--include=${[...release.packages, ...packages].join(',')}`,
    ...(await aptOptions()),
    release.codename,
    root,
    ...sources.map(({ url, suite }) => `deb ${url} ${suite} ${components}`),
  ];
  // The initramfs is made once, when its settings and its disk are in place.
  await inSandbox('INITRD=No exec mmdebstrap "$@"', { ...sandbox, args });
}

const CONFIGURE = `
# What came from this host, and what must differ on each machine.
rm -f /etc/apt/sources.list /etc/apt/apt.conf.d/99mmdebstrap /etc/dpkg/dpkg.cfg.d/99mmdebstrap
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /var/lib/systemd/random-seed /var/lib/systemd/credential.secret
rm -f /etc/.resolv.conf.systemd-resolved.bak
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
update-locale LANG=C.UTF-8
systemctl enable systemd-networkd systemd-resolved

dpkg-divert --local --rename --add /usr/sbin/grub-install
printf %s "$GRUB_INSTALL" >/usr/sbin/grub-install
chmod 755 /usr/sbin/grub-install
`;

/** Adds `files` to an installed tree, and removes its identity. */
export async function configureSystem(
  root: string,
  files: Record<string, string>,
  sandbox: SandboxOptions,
): Promise<void> {
  for (const [name, text] of Object.entries(files)) {
    const path = join(root, name);
    await mkdir(dirname(path), { recursive: true });
    // The user's umask must not reach the image.
    await chmod(dirname(path), 0o755);
    // A link would be followed on this host.
    await rm(path, { force: true });
    await writeFile(path, text);
    await chmod(path, 0o644);
  }
  await inSandbox(`${PREPARE_ROOT} chroot "$ROOT" sh -euc "$CONFIGURE"`, {
    ...sandbox,
    variables: { ROOT: root, CONFIGURE, GRUB_INSTALL },
  });
}
