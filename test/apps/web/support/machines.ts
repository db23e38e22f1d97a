import { macFor } from '../../../support/records.ts';

const GiB = 1024 ** 3;

/** What the agent of a rack server would report. */
export function inventoryOf(index: number, mac = macFor(index), hardDisks = 0) {
  const serial = (prefix: string, unit = 0) => prefix + (0x3a000 + index * 16 + unit).toString(16).toUpperCase();
  const disk = (device: string, size: number, model: string, unit: number) => ({
    device,
    size,
    model,
    serial: serial(size > 4e12 ? 'ZC1' : 'S64F', unit),
    wwn: `0x5002538e${(0x40000000 + index * 16 + unit).toString(16)}`,
    rotational: size > 4e12,
    removable: false,
    sectorSize: 512,
  });
  return {
    arch: 'x86_64',
    firmware: 'uefi',
    cpuModel: 'AMD EPYC 7543P 32-Core Processor',
    cpuCores: 32,
    cpuThreads: 64,
    memory: (hardDisks > 0 ? 128 : 256) * GiB,
    system: {
      vendor: 'Supermicro',
      product: 'AS-1114S',
      serial: serial('E41'),
      boardSerial: '',
      chassisSerial: '',
      uuid: '',
    },
    disks: [
      ...[0, 1].map((unit) => disk(`/dev/nvme${unit}n1`, 960e9, 'Samsung PM9A3', unit)),
      ...[...'abcd'.slice(0, hardDisks)].map((letter, unit) =>
        disk(`/dev/sd${letter}`, 8e12, 'ST8000NM017B', 2 + unit),
      ),
    ],
    nics: [
      { name: 'eno1', mac, addresses: [], speed: 25_000, switch: 'leaf-1', port: `swp${(index % 48) + 1}` },
      { name: 'eno2', mac: macFor(0x800000 + index), addresses: [], speed: 0, switch: '', port: '' },
    ],
  };
}

export function installation(workflow: string) {
  const at = new Date(Date.now() - 9 * 86_400_000).toISOString();
  return { at, workflow, workflowId: crypto.randomUUID(), template: 'linux', templateRevision: 1 };
}
