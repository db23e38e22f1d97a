import type { Problem } from '../../../contract/schema/errors.ts';
import type { ImageStatus } from '../../../contract/schema/image.ts';

/** What the library found in an image, as rows of a table. */
export function systemRows({ system = {} }: ImageStatus): [string, string | undefined][] {
  const { name, kernel, arch, cpuLevel = 1, firmware, unchecked } = system;
  return [
    ['System', name],
    ['Kernel', kernel],
    ['Processor', arch && (cpuLevel > 1 ? `${arch}, level v${cpuLevel}` : arch)],
    ['Boots by', firmware?.join(', ').toUpperCase()],
    ['Drivers', unchecked ? `unchecked: ${unchecked}` : kernel && 'known, and compared with each machine'],
  ];
}

export function importWarnings({ type, table, system }: ImageStatus): Problem[] {
  if (type) return [];
  if (!table) return [{ message: 'the image has no partition table, so a machine is unlikely to boot from it' }];
  return system?.unchecked ? [{ message: `the image's drivers are unchecked: ${system.unchecked}` }] : [];
}
