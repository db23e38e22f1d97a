import { beforeAll, expect, test } from 'vitest';
import type { ImageFacts } from '../../src/contract/protocol/image-facts.ts';
import { inspectImage } from '../../src/imaging/inspect/inspect.ts';
import { findingsOf } from '../../worker-agent/src/boot-check/findings.ts';
import { linuxImage } from '../support/linux-images.ts';
import { macOf, surveyOf } from '../support/sysfs.ts';

let full: ImageFacts;
beforeAll(async () => {
  full = await inspectImage(linuxImage(), new AbortController().signal);
});

const link = (ports, more = {}) => ({ macs: ports.map(macOf), modules: [], isStatic: true, ...more });
const dhcp = (port) => link([port], { isStatic: false });

/** What is found when the image is changed in this way. A fatal finding starts with "!". */
async function compare(
  machine,
  { without = [], late = [], system = {}, drivers = {}, sectorSize = 512 } = {},
  check = {},
) {
  const modules = full.drivers.modules
    .filter(({ name }) => !without.includes(name))
    .map((module) => ({ ...module, inInitramfs: !late.includes(module.name) }));
  const facts = {
    ...full,
    sectorSize,
    system: { ...full.system, ...system },
    drivers: { ...full.drivers, modules, ...drivers },
  };
  const survey = await surveyOf(machine);
  const disk = { device: '/dev/sda', sectorSize: 512, devices: await survey.devicesOf('/dev/sda') };
  const findings = findingsOf(facts, { survey, disk }, { links: [link([0])], ...check });
  return findings.map(({ text, isFatal }) => (isFatal ? `! ${text}` : text));
}

test.each(['raid', 'nvme', 'vmd', 'virtio'])(
  'an image with every driver suits a machine with a %s disk',
  async (disk) => {
    expect(await compare({ disk, nics: ['intel', 'broadcom'] }, {}, { links: [link([0]), link([1])] })).toEqual([]);
  },
);

test('every device on the way to the root disk needs its driver, in the initramfs', async () => {
  const raid = '! the disk /dev/sda: PCI device 0000:18:00.0 (1000:0060) needs the driver megaraid_sas';
  expect(await compare({}, { without: ['megaraid_sas'] })).toEqual([`${raid}, which the image lacks`]);
  expect(await compare({}, { late: ['megaraid_sas', 'e1000e'] })).toEqual([
    `${raid}, which is in the image but not in its initramfs`,
  ]);
  expect(await compare({}, { late: ['sd_mod'] })).toEqual([expect.stringMatching(/^!.*scsi device 0:2:0:0.*sd_mod/)]);
  expect(await compare({ disk: 'vmd' }, { without: ['vmd'] })).toEqual([expect.stringMatching(/^!.*8086:28c0.*vmd/)]);
  expect(await compare({ disk: 'nvme', multipath: true }, { without: ['nvme'] })).toEqual([
    expect.stringMatching(/^!.*144d:a824.*driver nvme/),
  ]);
});

test('a driver that is built in needs no module, and an unread initramfs proves nothing', async () => {
  expect(await compare({}, { without: ['sd_mod'], drivers: { builtIn: ['sd_mod'] } })).toEqual([]);
  expect(await compare({}, { late: ['sd_mod'], drivers: { unreadInitramfs: 'unknown' } })).toEqual([]);
});

test('an eMMC disk is reached by a kernel that has its drivers built in', async () => {
  expect(await compare({ disk: 'emmc' }, { drivers: { builtIn: ['sdhci_pci', 'mmc_block'] } })).toEqual([]);
  expect(await compare({ disk: 'emmc' }, { drivers: { builtIn: ['sdhci_pci'] } })).toEqual([
    expect.stringMatching(/^!.*mmc_block/),
  ]);
});

test('a port needs its driver, a version that knows it, and the firmware', async () => {
  const port = `the port eth0 (${macOf(0)}): PCI device`;
  expect(await compare({ nics: ['broadcom'] }, { without: ['bnxt_en'] })).toEqual([
    `! ${port} 0000:02:00.0 (14e4:16d7) needs the driver bnxt_en, which the image lacks`,
  ]);
  expect(await compare({ nics: ['newerIntel'] })).toEqual([
    `! ${port} 0000:01:00.1 (8086:57a0) needs the driver e1000e, but the image's version of it does not know this device`,
  ]);
  expect(await compare({ nics: ['bnx2x'] })).toEqual([expect.stringMatching(/^!.*bnx2x\/bnx2x-e2-7.13.21.0.fw/)]);
  expect(await compare({ nics: ['ice'] })).toEqual([expect.stringMatching(/^the port.*only in part.*ice.pkg/)]);
});

test('only a port that the system needs is fatal', async () => {
  const [machine, image] = [{ nics: ['intel', 'broadcom'] }, { without: ['bnxt_en'] }];
  const [warning, fatal] = [[expect.stringMatching(/^the port eth1/)], [expect.stringMatching(/^! the port eth1/)]];
  const withLinks = (links, more = {}) => compare({ ...machine, ...more }, image, { links });
  expect(await withLinks([link([0])])).toEqual([]);
  expect(await withLinks([link([0]), link([1])])).toEqual(fatal);
  expect(await withLinks([link([0]), dhcp(1)])).toEqual(warning);
  expect(await withLinks([link([0]), dhcp(1)], { inUse: 1 })).toEqual(fatal);
  expect(await withLinks([dhcp(0), dhcp(1)])).toEqual(warning);
  expect(await withLinks([dhcp(0), dhcp(1)], { inUse: 1 })).toEqual(fatal);
  expect(await withLinks([link([0, 1], { modules: ['bonding'] })])).toEqual(warning);
  expect(await withLinks([link([7])])).toEqual([
    `the port ${macOf(7)} is unchecked, because the agent does not see it`,
  ]);
  expect(await withLinks([link([0], { modules: ['8021q'] })])).toEqual([expect.stringMatching(/^!.*module 8021q/)]);
});

test("a board's own device is only warned of, because its kernel may have another name for the driver", async () => {
  const board = { nics: ['board'], disk: 'virtio', firmware: 'u-boot', arch: 'aarch64' };
  expect(await compare(board, { system: { arch: 'aarch64', firmware: [] } })).toEqual([
    expect.stringMatching(/^the port eth0.*fe300000.ethernet needs the driver dwmac_rk/),
  ]);
});

test('the processor, the boot mode and the sector size must match', async () => {
  const v3 = { system: { cpuLevel: 3 } };
  expect(await compare({}, v3)).toEqual([]);
  expect(await compare({ cpu: 'Xeon E5-2680 v2' }, v3)).toEqual([
    '! the image needs an x86-64-v3 processor, and the Xeon E5-2680 v2 is only v2',
  ]);
  expect(await compare({ arch: 'aarch64' })).toEqual(['! the image is for x86_64, and the machine is aarch64']);

  const uefiOnly = { system: { firmware: ['uefi'] } };
  expect(await compare({}, uefiOnly)).toEqual([]);
  expect(await compare({ firmware: 'bios' }, uefiOnly)).toEqual([
    '! the machine boots by BIOS, and the image has a loader only for UEFI',
  ]);
  expect(await compare({ firmware: 'bios' }, uefiOnly, { kexec: {} })).toEqual([]);
  expect(await compare({}, { system: { firmware: [] } })).toEqual([expect.stringMatching(/^!.*no boot loader/)]);
  expect(await compare({}, { system: { firmware: [], kernel: undefined } })).toEqual([]);
  expect(await compare({}, { system: { firmware: ['bios'], kernel: undefined } })).toEqual([
    'the machine boots by UEFI, and the image has a loader only for BIOS',
  ]);
  expect(await compare({}, { sectorSize: 4096 })).toEqual([expect.stringMatching(/^!.*counts 4096-byte sectors/)]);
});
