import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { cpus, machine, networkInterfaces } from 'node:os';
import type { Bmc, Inventory, Nic, System } from '../../src/contract/protocol/wire.ts';
import { findLan, openBmc } from './bmc.ts';
import { bootedByUefi } from './disk/boot/uefi.ts';
import type { Host } from './host.ts';
import { listenForNeighbour } from './lldp.ts';
import { installedMemory } from './memory.ts';

// A BMC that hangs must not keep the agent from its work.
const BMC_TIMEOUT_MS = 20_000;
const PLACEHOLDER =
  /^(to be filled by o\.?e\.?m\.?|default string|not (specified|applicable)|system serial number|none|n\/a|0123456789|0+)$/i;

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}

/** From sysfs, because Node lists only the ports that have an address. */
function physicalNics(listen: boolean): Promise<Nic[]> {
  const configured = networkInterfaces();
  // A BMC shows itself as a USB NIC, with a MAC that every board of its make has.
  const isPort = (name: string): boolean =>
    existsSync(`/sys/class/net/${name}/device`) &&
    (name in configured || !realpathSync(`/sys/class/net/${name}`).includes('/usb'));
  const describe = async (name: string): Promise<Nic> => ({
    ...((listen && (await listenForNeighbour(name))) || { switch: '', port: '' }),
    name,
    mac: read(`/sys/class/net/${name}/address`),
    addresses: configured[name]?.flatMap(({ cidr }) => cidr ?? []) ?? [],
    speed: Math.max(0, Number(read(`/sys/class/net/${name}/speed`)) || 0),
  });
  return Promise.all(readdirSync('/sys/class/net').filter(isPort).map(describe));
}

function system(): System {
  const dmi = (name: string): string => read(`/sys/class/dmi/id/${name}`).replace(PLACEHOLDER, '');
  return {
    vendor: dmi('sys_vendor'),
    product: dmi('product_name'),
    serial: dmi('product_serial'),
    boardSerial: dmi('board_serial'),
    chassisSerial: dmi('chassis_serial'),
    uuid: dmi('product_uuid'),
  };
}

async function bmc(): Promise<Bmc | undefined> {
  const send = await openBmc(AbortSignal.timeout(BMC_TIMEOUT_MS));
  const lan = send && (await findLan(send));
  return lan && { address: lan.address, mac: lan.mac };
}

/** As a plain process the agent stands for a machine that has only the mapped disks. */
export async function takeInventory({ disks, inBootImage }: Host): Promise<Inventory> {
  const processors = cpus();
  const cores = processors.map(
    (_, index) => read(`/sys/devices/system/cpu/cpu${index}/topology/thread_siblings_list`) || index,
  );
  // Listening for LLDP takes up to 35 s, so it is done only at discovery.
  const listen = inBootImage && read('/proc/cmdline').split(' ').includes('ingot.lldp=1');
  const [nics, ownBmc] = inBootImage ? await Promise.all([physicalNics(listen), bmc().catch(() => undefined)]) : [[]];
  return {
    arch: machine(),
    firmware: inBootImage ? (bootedByUefi() ? 'uefi' : 'bios') : '',
    cpuModel: processors[0]?.model.trim() ?? '',
    cpuCores: new Set(cores).size,
    cpuThreads: processors.length,
    memory: installedMemory(),
    system: inBootImage ? system() : undefined,
    disks: await disks.list(),
    nics,
    bmc: ownBmc,
  };
}
