import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { serveFiles } from '../../support/image-server.ts';
import {
  debugfs,
  diskFile,
  extracted,
  MiB,
  partitionsOf,
  rootTest,
  scratch,
  tool,
  tree,
} from '../../worker-agent/disk/fixtures.ts';
import { artifactLayout } from '../../worker-agent/oci/images.ts';
import { privateRegistry } from '../../worker-agent/oci/private-registry.ts';
import { applyFiles, newMac, resource, templateOf, useServer } from './support.ts';

const server = useServer();
const stock = (name: string, environment: object, command?: string[]) => ({
  image: `quay.io/tinkerbell/actions/${name}:latest`,
  environment,
  command,
});

/** Runs a Tinkerbell workflow to its end, on a new machine whose /dev/sda is `file`. */
async function run(name: string, file: string, actions: object[], { storage = {}, variables = {} } = {}) {
  const mac = newMac();
  const { problems } = await applyFiles(server(), {
    h: resource('Hardware', name, { metadata: { instance: { storage } }, interfaces: [{ dhcp: { mac } }] }),
    t: templateOf(name, actions),
    w: resource('Workflow', name, { templateRef: name, hardwareMap: { device_1: mac, ...variables } }),
  });
  expect(problems).toEqual([]);
  await server().startAgent(name, [`/dev/sda=${file}`]);
  const status = async () => (await server().ok('GET', `/workflows/${name}`)).status;
  await expect.poll(async () => (await status()).finishedAt).toBeDefined();
  return status();
}

test('oci2disk writes an artifact from a private registry, and nothing with a wrong password', async () => {
  const { host, push, access } = await privateRegistry();
  const content = randomBytes(2 * MiB);
  push(artifactLayout(gzipSync(content)).layout, 'os:raw.gz');
  const file = diskFile(4);
  const pull = (name: string, REGISTRY_PASSWORD: string) => {
    const source = { IMG_URL: `${host}/os:raw.gz`, REGISTRY_USERNAME: access.username, REGISTRY_PASSWORD };
    const action = stock('oci2disk', { ...source, DEST_DISK: '/dev/sda', COMPRESSED: true, SKIP_VERIFY: true });
    return run(name, file, [action], { variables: { registry_ca: access.ca } });
  };
  expect(await pull('refused', 'wrong')).toMatchObject({ state: 'failed', diskWritten: false });
  expect(await pull('pulled', access.password)).toMatchObject({ state: 'success' });
  expect(readFileSync(file).subarray(0, content.length).equals(content)).toBe(true);
});

rootTest("archive2disk fills what rootio made on an MBR disk, and checks the tar's own checksum", async () => {
  const path = `${scratch()}/root.tar`;
  tool('tar', ['-cf', path, '-C', tree({ 'etc/issue': 'unpacked\n' }), '.']);
  const [tar, file] = [readFileSync(path), diskFile(64)];
  const { url } = await serveFiles({ '/root.tar.gz': gzipSync(tar) });
  const unpack = (summed: Buffer, DEST_PATH: string) =>
    stock('archive2disk', {
      ARCHIVE_URL: `${url}/root.tar.gz`,
      ARCHIVE_TYPE: 'targz',
      TARFILE_CHECKSUM: `sha256:${createHash('sha256').update(summed).digest('hex')}`,
      DEST_DISK: '/dev/sda2',
      FS_TYPE: 'ext4',
      DEST_PATH,
    });
  const partitions = [
    { label: 'FAT32_ACTIVE', number: 1, size: 81_920 },
    { label: 'LINUX', number: 2, size: 0 },
  ];
  const filesystems = [
    { mount: { device: '/dev/sda1', format: 'vfat', create: { options: ['-F', '32', '-n', 'BOOT'] } } },
    { mount: { device: '/dev/sda2', format: 'ext4' } },
  ];
  const actions = [
    stock('rootio', { MBR: 'true' }, ['partition']),
    stock('rootio', {}, ['format']),
    unpack(tar, '/'),
    unpack(tar, '/opt/again'),
    unpack(gzipSync(tar), '/third'),
  ];
  const status = await run('mbr', file, actions, {
    storage: { disks: [{ device: '/dev/sda', partitions }], filesystems },
  });
  expect(status.message).toMatch(/"a4".*Checksum mismatch/s);
  expect(tool('sfdisk', ['--dump', file])).toContain('label: dos');
  expect(partitionsOf(file)).toMatchObject([{ type: 'c', bootable: true, bytes: 40 * MiB }, { type: '83' }]);
  expect(tool('blkid', ['-p', extracted(file, 1)])).toMatch(/LABEL="BOOT".*VERSION="FAT32"/);
  for (const directory of ['', '/opt/again']) expect(debugfs(file, 2, `cat ${directory}/etc/issue`)).toBe('unpacked\n');
});
