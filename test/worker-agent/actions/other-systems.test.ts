import { readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inspectImage } from '../../../src/imaging/inspect/inspect.ts';
import { findingsOf } from '../../../worker-agent/src/boot-check/findings.ts';
import { findLoader } from '../../../worker-agent/src/disk/boot/uefi.ts';
import { serveFiles } from '../../support/image-server.ts';
import { coreosImage, fileOn, flatcarImage, metaOf, talosImage } from '../../support/other-systems.ts';
import { surveyOf } from '../../support/sysfs.ts';
import {
  agentWith,
  digest,
  diskFile,
  extracted,
  MiB,
  makeExt4,
  mounted,
  partitionOf,
  partitionsOf,
  rootTest,
  scratch,
  tool,
  tree,
} from '../disk/fixtures.ts';

const profile = { path: '/etc/NetworkManager/system-connections/a.nmconnection', content: '[ipv4]', mode: 0o600 };
const ignition = { flatcar: '{"for": "flatcar é"}', fedoraCoreos: { config: '{}', initramfsProfiles: [profile] } };
const talos = { machineConfig: 'machine: é\r\n', platformConfig: 'hostnames: []\n' };

/** Writes the image to a larger disk, from a download that is compressed as the real one is. */
async function written(image: string, compressor: string) {
  tool('sh', ['-c', `${compressor} -1 <"$0" >"$0.packed"`, image]);
  const { url } = await serveFiles({ '/image': readFileSync(`${image}.packed`) });
  const disk = diskFile(128);
  expect((await agentWith(disk).run('write-image', { image: `${url}/image` })).warnings).toEqual([]);
  return disk;
}

const tableOf = (disk: string) => partitionsOf(disk).map(({ node, ...partition }) => partition);
const digests = (disk: string, numbers: number[]) => numbers.map((number) => digest(extracted(disk, number)));

for (const older of [false, true])
  rootTest(`${older ? 'an older ' : ''}Flatcar gets its config in OEM, and all else stays as it was`, async () => {
    const image = flatcarImage({ older });
    const disk = await written(image, 'bzip2');
    await agentWith(disk, { seed: ignition }).run('ignition');
    expect(fileOn(disk, 6, '/config.ign')).toBe(ignition.flatcar);
    // The attributes tell GRUB which /usr to boot.
    expect(tableOf(disk)).toEqual(tableOf(image));
    expect(digests(disk, [1, 3, 9])).toEqual(digests(image, [1, 3, 9]));
    expect(tool('sgdisk', ['--verify', disk])).toContain('No problems found');
    // The boot code, and the first entry of a hybrid MBR.
    const start = (path: string) => readFileSync(path).toString('hex', 0, older ? 462 : 440);
    expect(start(disk)).toBe(start(image));
  });

rootTest('Fedora CoreOS gets its config, and profiles for its initramfs, where only root reads them', async () => {
  const image = coreosImage();
  const disk = await written(image, 'xz');
  await agentWith(disk, { seed: { ...ignition, fedoraCoreos: { config: 'older', initramfsProfiles: [] } } }).run(
    'ignition',
  );
  await agentWith(disk, { seed: ignition }).run('ignition');
  expect([tableOf(disk), digests(disk, [2, 4])]).toEqual([tableOf(image), digests(image, [2, 4])]);
  const boot = mounted('-o', 'ro,loop', extracted(disk, 3));
  expect(readFileSync(`${boot}/ignition/config.ign`, 'utf8')).toBe('{}');
  expect(readFileSync(`${boot}/coreos-firstboot-network/a.nmconnection`, 'utf8')).toBe('[ipv4]');
  expect(['ignition', 'ignition/config.ign'].map((path) => statSync(`${boot}/${path}`).mode & 0o777)).toEqual([
    0o700, 0o600,
  ]);
});

for (const onlyUki of [false, true])
  rootTest(
    `Talos with ${onlyUki ? 'a UKI' : 'both loaders'} gets a STATE partition, and keeps its META's tags`,
    async () => {
      const image = talosImage({ onlyUki });
      const disk = await written(image, 'zstd');
      const meta = onlyUki ? 2 : 4;
      await agentWith(disk, { seed: { machineConfig: 'older', platformConfig: 'older and longer than the next' } }).run(
        'talos',
      );
      await agentWith(disk, { seed: talos }).run('talos');
      const state = { name: 'STATE', offset: partitionOf(disk, meta).offset + MiB, bytes: 100 * MiB };
      expect(tableOf(disk)).toEqual([...tableOf(image), expect.objectContaining(state)]);
      expect(tool('blkid', ['-p', '-o', 'export', extracted(disk, meta + 1)])).toMatch(/LABEL=STATE.*TYPE=xfs/s);
      expect(fileOn(disk, meta + 1, '/config.yaml')).toBe(talos.machineConfig);
      expect(metaOf(disk, meta)).toEqual({ 10: talos.platformConfig, ...(!onlyUki && { 17: 'dual-boot' }) });
      expect(tool('sgdisk', ['--verify', disk])).toContain('No problems found');
    },
  );

rootTest('a disk with another system, or beside an earlier install, is refused and left alone', async () => {
  const linux = diskFile(16, 'label: gpt\nsize=4M\nsize=4M');
  makeExt4(linux, 1, tree({ 'vmlinuz-6.1': '' }), '-L', 'boot');
  makeExt4(linux, 2, tree({ 'etc/os-release': '' }), '-L', 'OEM');
  const cases = [
    ['ignition', [linux], ignition, /neither Flatcar nor a Fedora CoreOS/],
    ['ignition', [coreosImage({ hasBooted: true })], ignition, /that has yet to boot/],
    ['ignition', [coreosImage()], { flatcar: '{}' }, /spec 2, which Fedora CoreOS cannot read/],
    ['ignition', [coreosImage(), linux], ignition, /could take \/dev\/sdb1 for one of \/dev\/sda. Wipe or remove/],
    ['talos', [linux], talos, /does not hold Talos/],
    // Talos would not know this META, and would install itself on the disk that its config names.
    ['talos', [talosImage({ metaMiB: 2 })], talos, /no META partition of 1 MiB/],
    ['talos', [talosImage()], talos, /no room for Talos's STATE/],
    ['talos', [talosImage(), talosImage()], talos, /could take \/dev\/sdb4/],
  ];
  for (const [uses, disks, seed, message] of cases) {
    const before = disks.map(digest);
    const agent = agentWith(
      disks.map((disk, index) => `/dev/sd${'ab'[index]}=${disk}`),
      { seed },
    );
    await expect(agent.run(uses, { disk: '/dev/sda' })).rejects.toThrow(message);
    expect([agent.seen.wrote, ...disks.map(digest)]).toEqual([false, ...before]);
  }
});

test.each([
  ['Flatcar', flatcarImage, 1, '/EFI/boot/bootx64.efi', ['bios', 'uefi']],
  ['Fedora CoreOS', coreosImage, 2, '/EFI/fedora/shimx64.efi', ['bios', 'uefi']],
  ['Talos', talosImage, 1, '/EFI/boot/BOOTX64.efi', ['bios', 'uefi']],
  ['Talos for Secure Boot', () => talosImage({ onlyUki: true }), 1, '/EFI/boot/BOOTX64.efi', ['uefi']],
])('the boot check refuses %s only for a firmware that it cannot boot by', async (_, make, esp, loader, modes) => {
  const image = make();
  const facts = await inspectImage(image, new AbortController().signal);
  expect(facts.system).toMatchObject({ firmware: modes, unchecked: expect.any(String) });
  for (const firmware of ['bios', 'uefi']) {
    const findings = findingsOf(facts, { survey: { ...(await surveyOf({})), firmware } }, { links: [] });
    expect(findings.map(({ isFatal }) => isFatal)).toEqual(modes.includes(firmware) ? [] : [true]);
  }
  const files = scratch();
  tool('mcopy', ['-s', '-i', extracted(image, esp), '::EFI', files]);
  expect(await findLoader(files, 'x64')).toBe(loader);
});
