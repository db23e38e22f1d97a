import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { cpus, machine, networkInterfaces, totalmem } from 'node:os';
import type { Inventory, Nic } from '../../src/protocol/wire.ts';
import type { Host } from './host.ts';

/** From sysfs, because Node lists only the ports that have an address. */
function physicalNics(): Nic[] {
  const configured = networkInterfaces();
  return readdirSync('/sys/class/net')
    .filter((name) => existsSync(`/sys/class/net/${name}/device`))
    .map((name) => ({
      name,
      mac: readFileSync(`/sys/class/net/${name}/address`, 'utf8').trim(),
      addresses: configured[name]?.flatMap(({ cidr }) => cidr ?? []) ?? [],
    }));
}

/** As a plain process the agent stands for a machine that has only the mapped disks. */
export async function takeInventory({ disks, inBootImage }: Host): Promise<Inventory> {
  const processors = cpus();
  return {
    arch: machine(),
    firmware: inBootImage ? (existsSync('/sys/firmware/efi') ? 'uefi' : 'bios') : '',
    cpuModel: processors[0]?.model.trim() ?? '',
    cpuThreads: processors.length,
    memory: totalmem(),
    disks: await disks.list(),
    nics: inBootImage ? physicalNics() : [],
  };
}
