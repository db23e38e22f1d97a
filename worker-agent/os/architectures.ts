import type { ArchitectureName, LoaderName } from '../../src/contract/schema/boot-image.ts';

/** All that differs between the boot images of two processor families. */
export interface Architecture {
  /** As in a Hardware record. */
  name: ArchitectureName;
  debian: string;
  /** The directory of shared libraries under /usr/lib. */
  triplet: string;
  /** The path at which programs ask for the dynamic linker. */
  interpreter: string;
  loaderPackages: string[];
  /** Paths in those packages. */
  loaders: Partial<Record<LoaderName, string>>;
}

const x86_64: Architecture = {
  name: 'x86_64',
  debian: 'amd64',
  triplet: 'x86_64-linux-gnu',
  interpreter: 'usr/lib64/ld-linux-x86-64.so.2',
  loaderPackages: ['ipxe', 'shim-signed', 'grub-efi-amd64-signed', 'isolinux', 'syslinux-common'],
  loaders: {
    // Both drive the NIC through the firmware's own driver, so they work with any NIC that can netboot.
    bios: 'usr/lib/ipxe/undionly.kpxe',
    uefi: 'usr/lib/ipxe/snponly.efi',
    shim: 'usr/lib/shim/shimx64.efi.signed',
    grub: 'usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed',
    // When iPXE starts from an ISO, the firmware gives it no NIC, so it needs its own drivers.
    isoBios: 'usr/lib/ipxe/ipxe.lkrn',
    isoUefi: 'usr/lib/ipxe/ipxe-amd64.efi',
    isolinux: 'usr/lib/ISOLINUX/isolinux.bin',
    ldlinux: 'usr/lib/syslinux/modules/bios/ldlinux.c32',
    hybridMbr: 'usr/lib/ISOLINUX/isohdpfx.bin',
  },
};

const aarch64: Architecture = {
  name: 'aarch64',
  debian: 'arm64',
  triplet: 'aarch64-linux-gnu',
  interpreter: 'usr/lib/ld-linux-aarch64.so.1',
  loaderPackages: ['ipxe', 'shim-signed', 'grub-efi-arm64-signed'],
  loaders: {
    uefi: 'usr/lib/ipxe/ipxe-arm64.efi',
    shim: 'usr/lib/shim/shimaa64.efi.signed',
    grub: 'usr/lib/grub/arm64-efi-signed/grubnetaa64.efi.signed',
    isoUefi: 'usr/lib/ipxe/ipxe-arm64.efi',
  },
};

export const architectures: Record<ArchitectureName, Architecture> = { x86_64, aarch64 };
