import type { ArchitectureName } from './boot-image.ts';

interface OfficialImage {
  /** What a mirror replaces. */
  site: string;
  /** Below the site. */
  paths(arch: ArchitectureName): { file: string; checksums: string };
}

const debianArch = { x86_64: 'amd64', aarch64: 'arm64' };

/** `generic`, because the kernel of `genericcloud` has no drivers for physical hardware. */
const debian = (version: number, codename: string): OfficialImage => ({
  site: 'https://cloud.debian.org/images/cloud',
  paths: (arch) => ({
    file: `${codename}/latest/debian-${version}-generic-${debianArch[arch]}.qcow2`,
    checksums: `${codename}/latest/SHA512SUMS`,
  }),
});

const ubuntu = (version: string, codename: string): OfficialImage => ({
  site: 'https://cloud-images.ubuntu.com',
  paths: (arch) => ({
    file: `releases/${codename}/release/ubuntu-${version}-server-cloudimg-${debianArch[arch]}.img`,
    checksums: `releases/${codename}/release/SHA256SUMS`,
  }),
});

const rocky = (version: number): OfficialImage => ({
  site: 'https://dl.rockylinux.org/pub/rocky',
  paths(arch) {
    const file = `${version}/images/${arch}/Rocky-${version}-GenericCloud-Base.latest.${arch}.qcow2`;
    return { file, checksums: `${file}.CHECKSUM` };
  },
});

const catalogue = {
  'debian-12': debian(12, 'bookworm'),
  'debian-13': debian(13, 'trixie'),
  'ubuntu-22.04': ubuntu('22.04', 'jammy'),
  'ubuntu-24.04': ubuntu('24.04', 'noble'),
  'ubuntu-26.04': ubuntu('26.04', 'resolute'),
  'rocky-9': rocky(9),
  'rocky-10': rocky(10),
};

type OfficialName = keyof typeof catalogue;
export const officialNames = Object.keys(catalogue) as OfficialName[];

export function isOfficial(name: string): name is OfficialName {
  return Object.hasOwn(catalogue, name);
}

/** Where a distribution publishes the newest build of its cloud image, and the list with its checksum. */
export function officialImage(
  name: OfficialName,
  arch: ArchitectureName = 'x86_64',
  mirror?: string,
): { url: string; checksum: string } {
  const { site, paths } = catalogue[name];
  const { file, checksums } = paths(arch);
  const base = (mirror ?? site).replace(/\/+$/, '');
  return { url: `${base}/${file}`, checksum: `${base}/${checksums}` };
}
