import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bootFiles, bootManifest } from '../../src/contract/schema/boot-image.ts';
import { scratchDirectory } from '../worker-agent/os/scratch.ts';
import { ACCEPTED_GAPS, missingFirmware } from './firmware.ts';

function build() {
  const dataDir = scratchDirectory();
  execFileSync(process.execPath, ['dist/ingot.js', 'os', 'build', '--data-dir', dataDir]);
  return (name: string) => join(dataDir, 'boot/x86_64', name);
}

test('`ingot os build` writes what its manifest describes, with at most 85 MB of kernel, initrds and iPXE', () => {
  const path = build();
  const manifest = bootManifest.parse(JSON.parse(readFileSync(path('manifest.json'), 'utf8')));
  const files = bootFiles(manifest);
  expect(readdirSync(path('')).sort()).toEqual([...files.map(({ name }) => name), 'manifest.json'].sort());
  for (const { name, size, sha256 } of files) {
    const data = readFileSync(path(name));
    expect({ size, sha256 }).toEqual({ size: data.length, sha256: createHash('sha256').update(data).digest('hex') });
  }
  const { kernel, initrds, loaders, packages } = manifest;
  expect(packages).toContainEqual(
    expect.objectContaining({ name: 'nodejs', sha256: expect.stringMatching(/^\w{64}$/) }),
  );
  expect(readFileSync(path('contents.sha256'), 'utf8')).toMatch(/^\w{64} {2}\.\/usr\/bin\/node$/m);
  expect([kernel, ...initrds, loaders.bios, loaders.uefi].reduce((sum, { size }) => sum + size, 0)).toBeLessThanOrEqual(
    85e6,
  );
});

test('the default shim revokes no GRUB of generation 3 or 4, and snp.efi is iPXE without its PCI driver', () => {
  const path = build();
  // The first level in its .sbatlevel section is the one that it stores unasked.
  const levelOf = (name: string) => /sbat,1,\d{10}\n(\S+,\d+\n)+/.exec(readFileSync(path(name), 'latin1'))?.[0];
  expect(levelOf('shimx64.efi')).toContain('\ngrub,3\n');
  expect(levelOf('shimx64-latest.efi')).toMatch(/\ngrub,[5-9]\n/);

  const [snp, ipxe] = [readFileSync(path('snp.efi')), readFileSync(path('ipxe-amd64.efi'))];
  const changed = [...snp.keys()].filter((at) => snp[at] !== ipxe[at]);
  expect(Math.max(...changed) - Math.min(...changed)).toSatisfy((span: number) => span > 0 && span < 40);
});

function unsquash(options: string[], paths: string[] = []) {
  const initramfs = build()('initramfs.img');
  const data = readFileSync(initramfs);
  const offset = data.indexOf('hsqs', data.indexOf('root.squashfs\0'));
  return execFileSync('unsquashfs', [...options, '-offset', String(offset), initramfs, ...paths], { encoding: 'utf8' });
}

// Without libzstd, OpenSSL or aria2 the agent would still work, and only be slower.
test("the image's Node can call libzstd and OpenSSL, has enough of ICU's data, and has aria2 beside it", () => {
  const root = join(scratchDirectory(), 'root');
  const paths = 'lib lib64 usr/lib64 usr/lib/x86_64-linux-gnu usr/share/nodejs usr/node_modules usr/bin';
  unsquash(['-no-progress', '-d', root], paths.split(' '));
  const inRoot = (...command: string[]) => String(execFileSync('unshare', ['-r', '-R', root, ...command])).trim();
  const native = `
    const { load } = require('module').createRequire('/usr/bin/ingot-agent')('koffi');
    [load('libzstd.so.1').func('int ZSTD_isError(size_t)')(-1), load(null).func('int SHA256_Init(void *)')(Buffer.alloc(512))]`;
  expect(inRoot('/usr/bin/node', '-p', native)).toBe('[ 1, 1 ]');
  const text = `['a'.localeCompare('B'), (1234.5).toLocaleString('de'), new URL('http://bücher.example').host].join(' ')`;
  expect(inRoot('/usr/bin/node', '-p', text)).toBe('-1 1,234.5 xn--bcher-kva.example');
  expect(inRoot('/usr/bin/aria2c', '--version')).toContain('BitTorrent');
});

test("the image has real servers' drivers and firmware, and none that reach a SAN", () => {
  const listing = unsquash(['-ls']);

  const nics =
    'igb igc ixgbe i40e ice tg3 bnx2 bnx2x bnxt_en mlx4_en mlx5_core qede be2net sfc enic r8169 realtek 8021q';
  const storage = 'nvme vmd ahci sd_mod mpt3sas mpi3mr megaraid_sas smartpqi hpsa aacraid isci raid1 raid456 dm-mod';
  const ssif = 'ipmi_ssif i2c-i801 i2c-piix4';
  for (const module of `${nics} ${storage} ${ssif}`.split(' ')) expect(listing).toContain(`/${module}.ko`);
  for (const firmware of ['bnx2', 'bnx2x', 'qed', 'tigon', 'rtl_nic', 'intel/ice']) {
    expect(listing).toContain(`/firmware/${firmware}/`);
  }
  for (const module of ['lpfc', 'qla2xxx', 'iscsi_tcp', 'nvme-fc']) expect(listing).not.toContain(`/${module}.ko`);
});

test('the image has all the firmware that its modules name, but for the accepted gaps', async () => {
  expect(await missingFirmware(build()('initramfs.img'))).toEqual(Object.keys(ACCEPTED_GAPS).sort());
});
