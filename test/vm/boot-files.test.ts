import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bootManifest } from '../../src/schema/boot-image.ts';
import { bootFiles } from '../../worker-agent/os/build.ts';
import { scratchDirectory } from '../worker-agent/os/scratch.ts';

function build() {
  const dataDir = scratchDirectory();
  execFileSync(process.execPath, ['dist/ingot.js', 'os', 'build', '--data-dir', dataDir]);
  return (name: string) => join(dataDir, 'boot/x86_64', name);
}

test('`ingot os build` writes at most 80 MB, as its manifest describes', () => {
  const path = build();
  const files = bootFiles(bootManifest.parse(JSON.parse(readFileSync(path('manifest.json'), 'utf8'))));
  expect(files.map(({ name }) => name)).toEqual([
    'vmlinuz',
    'initramfs.img',
    'agent.img',
    'undionly.kpxe',
    'snponly.efi',
  ]);
  for (const { name, size, sha256 } of files) {
    const data = readFileSync(path(name));
    expect({ size, sha256 }).toEqual({ size: data.length, sha256: createHash('sha256').update(data).digest('hex') });
  }
  expect(files.reduce((sum, { size }) => sum + size, 0)).toBeLessThanOrEqual(80e6);
});

test("the image has real servers' drivers and firmware, and none that reach a SAN", () => {
  const initramfs = build()('initramfs.img');
  const name = 'root.squashfs\0';
  const offset = readFileSync(initramfs).indexOf('hsqs', readFileSync(initramfs).indexOf(name));
  const listing = execFileSync('unsquashfs', ['-ls', '-offset', String(offset), initramfs], { encoding: 'utf8' });

  const nics =
    'igb igc ixgbe i40e ice tg3 bnx2 bnx2x bnxt_en mlx4_en mlx5_core qede be2net sfc enic r8169 realtek 8021q';
  const storage = 'nvme vmd ahci sd_mod mpt3sas mpi3mr megaraid_sas smartpqi hpsa aacraid isci raid1 raid456 dm-mod';
  for (const module of `${nics} ${storage}`.split(' ')) expect(listing).toContain(`/${module}.ko`);
  for (const firmware of ['bnx2', 'bnx2x', 'qed', 'tigon', 'rtl_nic', 'intel/ice']) {
    expect(listing).toContain(`/firmware/${firmware}/`);
  }
  for (const module of ['lpfc', 'qla2xxx', 'iscsi_tcp', 'nvme-fc']) expect(listing).not.toContain(`/${module}.ko`);
});
