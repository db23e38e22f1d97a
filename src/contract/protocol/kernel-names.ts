/** The newest kernel among the names in a /boot. */
export function newestKernelOf(names: string[]): string | undefined {
  // Not localeCompare, which needs ICU data that the boot image may lack.
  const padded = (name: string): string => name.replace(/\d+/g, (digits) => digits.padStart(12, '0'));
  return names
    .filter((name) => /^vmlinuz-(?!0-rescue)/.test(name))
    .sort((a, b) => (padded(a) < padded(b) ? -1 : 1))
    .at(-1);
}

/** What Debian, Red Hat and SUSE call the initramfs of the kernel with this file name. */
export function initramfsNames(kernel: string): string[] {
  const version = kernel.replace(/^[^-]*/, '');
  return [`initrd.img${version}`, `initramfs${version}.img`, `initrd${version}`];
}

/** The kernel treats a dash and an underscore in a module's name as the same. */
export function moduleName(path: string): string {
  return path.replace(/^.*\/|\.ko(\.\w+)?$/g, '').replaceAll('-', '_');
}
