import type { ArchitectureName, LoaderName } from '../../src/contract/schema/boot-image.ts';

/** All that differs between the boot images of two processor families. */
export interface Architecture {
  /** As in a Hardware record. */
  name: ArchitectureName;
  debian: string;
  /** As in `process.arch`. */
  node: string;
  /** The directory of shared libraries under /usr/lib. */
  triplet: string;
  /** The path at which programs ask for the dynamic linker. */
  interpreter: string;
  loaderPackages: string[];
  /** Paths in those packages. With no `uefi`, it is the `snp` that is made from `isoUefi`. */
  loaders: Partial<Record<LoaderName, string>> & Record<'latestShim' | 'isoUefi', string>;
  /** Of the package that `loaders.ts` takes the default shim from. */
  olderShimSha256: string;
}

const x86_64: Architecture = {
  name: 'x86_64',
  debian: 'amd64',
  node: 'x64',
  triplet: 'x86_64-linux-gnu',
  interpreter: 'usr/lib64/ld-linux-x86-64.so.2',
  loaderPackages: ['ipxe', 'shim-signed', 'grub-efi-amd64-signed', 'isolinux', 'syslinux-common'],
  loaders: {
    // Both drive the NIC through the firmware's own driver, so they work with any NIC that can netboot.
    bios: 'usr/lib/ipxe/undionly.kpxe',
    uefi: 'usr/lib/ipxe/snponly.efi',
    latestShim: 'usr/lib/shim/shimx64.efi.signed',
    grub: 'usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed',
    // These have iPXE's own drivers, for an ISO on a machine whose firmware offers no NIC.
    isoBios: 'usr/lib/ipxe/ipxe.lkrn',
    isoUefi: 'usr/lib/ipxe/ipxe-amd64.efi',
    isolinux: 'usr/lib/ISOLINUX/isolinux.bin',
    ldlinux: 'usr/lib/syslinux/modules/bios/ldlinux.c32',
    hybridMbr: 'usr/lib/ISOLINUX/isohdpfx.bin',
  },
  olderShimSha256: '51ac9dcb20de7a4d2e026d8849debd4647c130eecc6804227a72c87e2c943ae4',
};

const aarch64: Architecture = {
  name: 'aarch64',
  debian: 'arm64',
  node: 'arm64',
  triplet: 'aarch64-linux-gnu',
  interpreter: 'usr/lib/ld-linux-aarch64.so.1',
  loaderPackages: ['ipxe', 'shim-signed', 'grub-efi-arm64-signed'],
  loaders: {
    latestShim: 'usr/lib/shim/shimaa64.efi.signed',
    grub: 'usr/lib/grub/arm64-efi-signed/grubnetaa64.efi.signed',
    isoUefi: 'usr/lib/ipxe/ipxe-arm64.efi',
  },
  olderShimSha256: 'a866aa749c930c41992309887257418bd338a4f0bef28d90f08c9bd75868f694',
};

export const architectures: Record<ArchitectureName, Architecture> = { x86_64, aarch64 };
