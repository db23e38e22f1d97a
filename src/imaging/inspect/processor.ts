import type { ImageSystem } from '../../contract/protocol/image-facts.ts';
import type { ImageFiles } from './files.ts';

const PT_NOTE = 4;
/** GNU_PROPERTY_X86_ISA_1_NEEDED and its length. One bit for each level follows (x86-64 psABI, "Program Property"). */
const ISA_NEEDED = Buffer.from('028000c004000000', 'hex');

/** The x86-64 level that an ELF64 file says it needs. */
export function cpuLevelOf(elf: Buffer): number {
  let levels = 1;
  for (let index = 0; index < elf.readUInt16LE(56); index++) {
    const header = Number(elf.readBigUInt64LE(32)) + index * elf.readUInt16LE(54);
    if (elf.readUInt32LE(header) !== PT_NOTE) continue;
    const start = Number(elf.readBigUInt64LE(header + 8));
    const notes = elf.subarray(start, start + Number(elf.readBigUInt64LE(header + 32)));
    for (let at = notes.indexOf(ISA_NEEDED); at >= 0; at = notes.indexOf(ISA_NEEDED, at + 1))
      levels |= notes.readUInt32LE(at + ISA_NEEDED.length);
  }
  return 32 - Math.clz32(levels);
}

/**
 * The level is read from libc, because the distribution's name would not do: AlmaLinux 10 is built for two levels.
 * A system may have a second libc for foreign programs, so its shell gives the architecture.
 */
export async function processorOf(files: ImageFiles, root: string): Promise<Pick<ImageSystem, 'arch' | 'cpuLevel'>> {
  const isElf64 = (file?: Buffer): file is Buffer => file?.toString('latin1', 0, 5) === '\x7fELF\x02';
  const shell = await files.read(`${root}/bin/sh`);
  const arch = isElf64(shell) ? { 62: 'x86_64', 183: 'aarch64' }[shell.readUInt16LE(18)] : undefined;
  if (arch !== 'x86_64') return { arch };
  const libc =
    (await files.read(`${root}/lib/x86_64-linux-gnu/libc.so.6`)) ?? (await files.read(`${root}/lib64/libc.so.6`));
  return { arch, cpuLevel: isElf64(libc) ? cpuLevelOf(libc) : undefined };
}
