import { truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import { interfacesSchema } from '../../../src/contract/schema/interfaces.ts';
import { toYaml } from '../../../src/contract/schema/yaml.ts';
import { completeInterfaces } from '../../../src/features/networks/index.ts';
import { cloudInitFormat, networkConfigOf } from '../../../src/features/templates/index.ts';
import {
  agentWith,
  debugfs,
  digest,
  diskFile,
  extracted,
  fatFile,
  loopDevice,
  MiB,
  makeExt4,
  partitionOf,
  partitionsOf,
  rootTest,
  tool,
  tree,
  withoutRoot,
} from '../disk/fixtures.ts';

const seed = {
  'meta-data': 'instance-id: i-1\n',
  'user-data': '#cloud-config\nruncmd: [cat <<EOF && echo "é"]\n',
  'network-config': 'version: 2\n',
};

function image(script: string, rootNumber: number, diskMiB: number) {
  const file = diskFile(24, script);
  makeExt4(file, rootNumber, tree({ 'etc/os-release': 'ID=test\n' }));
  truncateSync(file, diskMiB * MiB);
  return file;
}

function expectSeed(path: string, number: number) {
  for (const [name, content] of Object.entries(seed)) expect(fatFile(path, number, name)).toBe(content);
  const copy = extracted(path, number);
  expect(tool('blkid', ['-p', '-s', 'LABEL', '-o', 'value', copy])).toBe('CIDATA\n');
  tool('fsck.fat', ['-n', copy]);
}

test('a root that is partition 1 but lies last grows up to the seed, and a second run changes no partition', async () => {
  const file = image(
    'label: gpt\nx14: start=1M, size=1M\nx15: start=2M, size=4M, type=U\nx1: start=6M, size=16M',
    1,
    64,
  );
  const before = partitionsOf(file);
  await agentWith(file, { seed: { ...seed, 'user-data': 'old', 'vendor-data': 'old' } }).run('cloud-init');
  const after = partitionsOf(file);
  expect(after).toMatchObject([
    { number: 1, offset: 6 * MiB, bytes: 49 * MiB, uuid: before[0].uuid, type: before[0].type },
    { number: 2, offset: 55 * MiB, bytes: 8 * MiB },
    before[1],
    before[2],
  ]);
  expect(tool('sgdisk', ['--verify', file])).toContain('No problems found');
  tool('e2fsck', ['-fn', extracted(file, 1)]);

  await agentWith(file, { seed }).run('cloud-init');
  expect(partitionsOf(file)).toEqual(after);
  expectSeed(file, 2);
  expect(() => fatFile(file, 2, 'vendor-data')).toThrow();
});

test('an MBR keeps its boot flag, and a logical root grows with its extended partition', async () => {
  const file = image('label: dos\n,2M,83,*\n,,5\n,16M', 5, 64);
  await agentWith(file, { seed }).run('cloud-init');
  const [boot, extended, cidata, root] = partitionsOf(file);
  expect(boot.bootable).toBe(true);
  expect([extended.offset + extended.bytes, root.offset + root.bytes]).toEqual([cidata.offset, cidata.offset]);
  expect(cidata.offset + cidata.bytes).toBe(64 * MiB);
  expectSeed(file, 3);
});

test('on a disk past 2 TiB an MBR gets its seed where it can still reach', async () => {
  const file = image('label: dos\n,16M', 1, 3 * 2 ** 20);
  const { warnings } = await agentWith(file, { seed }).run('cloud-init');
  expect(warnings).toEqual([expect.stringContaining('an MBR cannot reach the last 1.0 TiB')]);
  expect(partitionOf(file, 2).offset).toBe(2 ** 41 - 9 * MiB);
  expectSeed(file, 2);
});

test.each([
  ['a disk that the image fills', 'label: gpt\n,22M', 1, 24, 22],
  ['a full MBR', 'label: dos\n,1M\n,1M\n,1M\n,16M', 4, 64, 60],
])('on %s the seed goes into the root filesystem', async (_, script, number, diskMiB, rootMiB) => {
  const file = image(script, number, diskMiB);
  withoutRoot();
  await agentWith(file, { seed }).run('cloud-init');
  expect(partitionsOf(file)).toHaveLength(number);
  expect(partitionOf(file, number).bytes).toBe(rootMiB * MiB);
  expect(debugfs(file, number, 'cat /var/lib/cloud/seed/nocloud/user-data')).toBe(seed['user-data']);
  expect(debugfs(file, number, 'stat /var/lib/cloud/seed/nocloud/user-data')).toMatch(/Mode: +0600/);
});

test.each([
  ['formatted', 'L', true],
  ['left for the first boot to format', 'S', false],
])('swap that lies last and is %s keeps its size, and a warning says that root cannot grow', async (_, type, made) => {
  const file = image(`label: gpt\n,16M\n,4M,${type}`, 1, 64);
  if (made) {
    const swap = diskFile(4);
    tool('mkswap', [swap]);
    tool('dd', [`if=${swap}`, `of=${file}`, 'bs=1M', 'seek=17', 'conv=notrunc']);
  }
  const result = await agentWith(file, { seed }).run('cloud-init');
  expect(partitionsOf(file).map(({ bytes }) => bytes / MiB)).toEqual([16, 4, 8]);
  expect(result?.warnings).toEqual([expect.stringMatching(/root cannot grow, because .dev.sda2 .swap. lies last/)]);
});

test('a data partition that lies last gets the room, and a warning says that root did not', async () => {
  const file = image('label: gpt\n,16M\n,4M', 1, 64);
  makeExt4(file, 2, tree({ notes: 'data' }));
  withoutRoot();
  const result = await agentWith(file, { seed }).run('cloud-init');
  expect(partitionsOf(file).map(({ bytes }) => bytes / MiB)).toEqual([16, 38, 8]);
  expect(result?.warnings).toEqual([expect.stringContaining('root (/dev/sda1) cannot grow')]);
});

test('grow: false leaves the partitions their sizes', async () => {
  const file = image('label: gpt\n,16M', 1, 64);
  await agentWith(file, { seed }).run('cloud-init', { grow: false });
  expect(partitionOf(file, 1).bytes).toBe(16 * MiB);
  expectSeed(file, 2);
});

test("another disk's old seed gets a warning and stays as it is", async () => {
  const [old, fresh] = [image('label: gpt\n,16M', 1, 32), image('label: gpt\n,16M', 1, 32)];
  await agentWith(old, { seed }).run('cloud-init');
  const before = digest(old);
  const { run } = agentWith([`/dev/sda=${fresh}`, `/dev/sdb=${old}`], { seed });
  const { warnings } = await run('cloud-init', { disk: '/dev/sda' });
  expect(warnings).toEqual([expect.stringMatching(/^.dev.sdb2 holds a seed too/)]);
  expect(digest(old)).toBe(before);
});

test('a blank disk is refused untouched', async () => {
  const file = diskFile(16);
  const before = digest(file);
  const { run, seen } = agentWith(file, { seed });
  await expect(run('cloud-init')).rejects.toThrow('Write an image first');
  expect([seen.wrote, digest(file)]).toEqual([false, before]);
});

rootTest('a disk with 4096-byte sectors gets a FAT with such sectors', async () => {
  const file = diskFile(64);
  const { run } = agentWith(`${file},sectorSize=4096`, { seed });
  await run('partition', { partitions: [{ size: '16M' }] });
  await run('cloud-init');
  const loop = loopDevice(file, '--sector-size=4096');
  expect(partitionOf(loop, 1).bytes).toBe(54 * MiB);
  expectSeed(loop, 2);
  expect(tool('blkid', ['-p', '-s', 'BLOCK_SIZE', '-o', 'value', extracted(loop, 2)])).toBe('4096\n');
});

const CLOUD_INIT = { 'etc/cloud/cloud.cfg': 'system_info:\n  network:\n    renderers: [sysconfig]\n' };
const NETPLAN = { ...CLOUD_INIT, 'usr/sbin/netplan': '' };
const NETWORK_MANAGER = { ...CLOUD_INIT, 'etc/systemd/system/multi-user.target.wants/NetworkManager.service': '' };
const PROFILES = '/etc/NetworkManager/system-connections';
const TURNED_OFF = 'config: disabled\n';

function systemWith(files: Record<string, string>) {
  const file = diskFile(32, 'label: gpt\n,16M');
  makeExt4(file, 1, tree(files));
  return file;
}

/** Seeds the disk for a machine with one port. Returns the seed's network-config, and the action's warnings. */
async function seedFor(file: string, name?: string, own?: string) {
  const interfaces = interfacesSchema.parse([{ name, mac: '52:54:00:00:00:01' }]);
  const network = completeInterfaces({ interfaces }, []);
  const files = { userData: '', metaData: '', networkConfig: own ?? toYaml(networkConfigOf(network)) };
  const machine = cloudInitFormat.seed(files, { network });
  const { warnings } = await agentWith(file, JSON.parse(JSON.stringify(machine))).run('cloud-init', { grow: false });
  return { config: fatFile(file, 2, 'network-config'), warnings };
}

rootTest("a system with NetworkManager gets keyfiles, which replace an earlier machine's", async () => {
  const leftOver = '# Created by cloud-init automatically, do not edit.\n#\n[main]\ndns = none\n';
  const file = systemWith({ ...NETWORK_MANAGER, 'etc/NetworkManager/conf.d/99-cloud-init.conf': leftOver });
  await seedFor(file, 'old0');
  expect(debugfs(file, 1, 'ls /etc/NetworkManager/conf.d')).not.toContain('cloud-init');
  expect(debugfs(file, 1, `cat ${PROFILES}/ingot-old0.nmconnection`)).toMatch(/\[ipv4\][^[]*may-fail=false/);
  expect(await seedFor(file)).toEqual({ config: TURNED_OFF, warnings: [] });
  expect(debugfs(file, 1, `ls ${PROFILES}`).match(/ingot-\S+/g)).toEqual(['ingot-ingot-port0.nmconnection']);
  expect(debugfs(file, 1, `stat ${PROFILES}/ingot-ingot-port0.nmconnection`)).toMatch(/Mode: +0600/);
  expect(debugfs(file, 1, 'ls /etc/ingot')).not.toContain('name-ports');
});

rootTest('with netplan, cloud-init is never asked to wait for a named port', async () => {
  const file = systemWith(NETPLAN);
  expect((await seedFor(file)).config).toContain('ethernets');
  expect((await seedFor(file, 'lan0')).config).toBe(TURNED_OFF);
  expect(debugfs(file, 1, 'cat /etc/netplan/50-cloud-init.yaml')).toMatch(/^network:.*set-name: .?lan0/s);
});

rootTest("a template's own network-config, and an image's own setting, are left to cloud-init", async () => {
  expect((await seedFor(systemWith(NETWORK_MANAGER), 'lan0', 'version: 1\n')).config).toBe('version: 1\n');
  const file = systemWith({ ...NETWORK_MANAGER, 'etc/cloud/cloud.cfg.d/99.cfg': 'network: {config: disabled}\n' });
  await seedFor(file, 'lan0');
  expect(debugfs(file, 1, 'ls /etc')).not.toContain('NetworkManager');
});

rootTest(
  'if the root filesystem cannot be found, the seed keeps the network and a warning says what may be lost',
  async () => {
    expect(await seedFor(systemWith({ vmlinuz: '' }), 'lan0')).toEqual({
      config: expect.stringContaining('set-name'),
      warnings: [expect.stringContaining('the network is left to cloud-init (/dev/sda1 has no /etc)')],
    });
  },
);
