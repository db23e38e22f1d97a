import { surveyMachine } from '../../worker-agent/src/boot-check/survey.ts';
import { treeOf } from './linux-images.ts';

// Devices as the kernel shows them: a directory, its alias, the driver's name, and the module if the name differs.
const pci = (slot, id, kind, driver, module = driver) => {
  const [vendor, device] = id.toUpperCase().split(':');
  const alias = `pci:v0000${vendor}d0000${device}sv00001028sd00001F0C${kind}`;
  return { name: slot, uevent: `DRIVER=${driver}\nPCI_ID=${vendor}:${device}\nMODALIAS=${alias}\n`, module };
};
const device = (name, alias, driver, module = driver) => ({
  name,
  uevent: `DRIVER=${driver}\nMODALIAS=${alias}\n`,
  module,
});
const plain = (name) => ({ name, uevent: '' });
const bus = [plain('pci0000:00'), pci('0000:00:01.0', '8086:2030', 'bc06sc04i00', 'pcieport', '')];
const nic = (slot, id, driver) => [...bus, pci(slot, id, 'bc02sc00i00', driver)];
const scsiDisk = [plain('host0'), plain('target0:2:0'), device('0:2:0:0', 'scsi:t-0x00', 'sd', 'sd_mod')];
const nvme = (slot) => [pci(slot, '144d:a824', 'bc01sc08i02', 'nvme'), plain('nvme'), plain('nvme0')];

export const DEVICES = {
  intel: nic('0000:01:00.0', '8086:10d3', 'e1000e'),
  newerIntel: nic('0000:01:00.1', '8086:57a0', 'e1000e'),
  broadcom: nic('0000:02:00.0', '14e4:16d7', 'bnxt_en'),
  bnx2x: nic('0000:03:00.0', '14e4:168e', 'bnx2x'),
  ice: nic('0000:04:00.0', '8086:159b', 'ice'),
  board: [
    plain('platform'),
    device('fe300000.ethernet', 'of:NethernetT(null)Crockchip,rk3399-gmac', 'rk_gmac-dwmac', 'dwmac_rk'),
  ],
  raid: [...bus, pci('0000:18:00.0', '1000:0060', 'bc01sc04i00', 'megaraid_sas'), ...scsiDisk],
  nvme: [...bus, ...nvme('0000:19:00.0')],
  vmd: [
    plain('pci0000:00'),
    pci('0000:00:0e.0', '8086:28c0', 'bc01sc04i00', 'vmd'),
    plain('pci10000:e0'),
    ...nvme('10000:e1:00.0'),
  ],
  emmc: [
    ...bus,
    pci('0000:00:1c.0', '8086:31cc', 'bc08sc05i01', 'sdhci-pci', 'sdhci_pci'),
    plain('mmc_host'),
    plain('mmc0'),
    device('mmc0:0001', 'mmc:block', 'mmcblk', ''),
  ],
  virtio: [
    plain('pci0000:00'),
    pci('0000:00:04.0', '1af4:1001', 'bc01sc00i00', 'virtio-pci', ''),
    device('virtio2', 'virtio:d00000002v00001AF4', 'virtio_blk'),
  ],
};

const V2 = 'fpu sse2 cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3 avx f16c xsave';
export const CPUS = { 'Xeon E5-2680 v2': V2, 'Xeon E5-2680 v3': `${V2} avx2 bmi1 bmi2 fma abm movbe` };

export const macOf = (index) => `52:54:00:aa:00:0${index}`;

/** The agent's survey of a machine with one disk, /dev/sda. It netboots by the port `inUse`. */
export function surveyOf({
  disk = 'raid',
  nics = ['intel'],
  inUse = 0,
  cpu = 'Xeon E5-2680 v3',
  firmware = 'uefi',
  arch = 'x86_64',
  multipath = false,
} = {}) {
  const files = {
    'proc/cpuinfo': `processor\t: 0\nmodel name\t: ${cpu}\nflags\t\t: ${CPUS[cpu]}\n`,
    [`sys/firmware/${{ uefi: 'efi', bios: 'acpi', 'u-boot': 'devicetree/base' }[firmware]}/entry`]: '',
    'sys/class/net/lo/address': '00:00:00:00:00:00\n',
  };
  const plug = (row) =>
    row.reduce((above, { name, uevent, module }) => {
      files[`sys/${above}/${name}/uevent`] = uevent;
      if (module) files[`sys/${above}/${name}/driver/module`] = { to: `../../module/${module}` };
      return `${above}/${name}`;
    }, 'devices');
  const subsystem = 'devices/virtual/nvme-subsystem/nvme-subsys0';
  if (multipath) files[`sys/${subsystem}/nvme0`] = { to: `../../../../${plug(DEVICES[disk])}` };
  files['sys/block/sda/device'] = { to: `../../${multipath ? subsystem : plug(DEVICES[disk])}` };
  for (const [index, name] of nics.entries()) {
    files[`sys/class/net/eth${index}/address`] = `${macOf(index)}\n`;
    files[`sys/class/net/eth${index}/device`] = { to: `../../../${plug(DEVICES[name])}` };
  }
  return surveyMachine(treeOf(files), arch, [macOf(inUse)]);
}
