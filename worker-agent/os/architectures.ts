/** All that differs between the boot images of two processor families. */
export interface Architecture {
  /** As in a Hardware record. */
  name: string;
  debian: string;
  /** The directory of shared libraries under /usr/lib. */
  triplet: string;
  /** The path at which programs ask for the dynamic linker. */
  interpreter: string;
  loaders: { bios?: string; uefi: string };
}

export const x86_64: Architecture = {
  name: 'x86_64',
  debian: 'amd64',
  triplet: 'x86_64-linux-gnu',
  interpreter: 'usr/lib64/ld-linux-x86-64.so.2',
  // Both drive the NIC through the firmware's own driver, so they work with any NIC that can netboot.
  loaders: { bios: 'usr/lib/ipxe/undionly.kpxe', uefi: 'usr/lib/ipxe/snponly.efi' },
};
