import { readdir, readFile } from 'node:fs/promises';

/** An attribute's text. Which attributes exist depends on the driver, so a missing one is empty. */
export async function attribute(path: string): Promise<string> {
  return (await readFile(path, 'utf8').catch(() => '')).trim();
}

export async function entries(directory: string): Promise<string[]> {
  const names = await readdir(directory).catch((): string[] => []);
  return names.sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
}

/** A block device's size and sector size, from its directory. sysfs counts in 512 bytes whatever the sector size. */
export async function geometryOf(directory: string): Promise<{ size: number; sectorSize: number }> {
  return {
    size: Number(await attribute(`${directory}/size`)) * 512,
    sectorSize: Number(await attribute(`${directory}/queue/logical_block_size`)) || 512,
  };
}

/** The kernel's names for a block device's partitions. */
export async function kernelPartitions(name: string): Promise<string[]> {
  return (await entries(`/sys/class/block/${name}`)).filter((entry) => entry.startsWith(name));
}

/** The RAID arrays and device-mapper volumes built directly on a block device or on its partitions. */
export async function holders(name: string): Promise<string[]> {
  const parts = [name, ...(await kernelPartitions(name))];
  const found = await Promise.all(parts.map((part) => entries(`/sys/class/block/${part}/holders`)));
  return [...new Set(found.flat())];
}
