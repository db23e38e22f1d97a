import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../../worker-agent/os/command.ts';
import { extractPinned } from '../../../worker-agent/os/loaders.ts';
import { withFirmwareDrivers } from '../../../worker-agent/os/snp.ts';
import { scratchDirectory } from './scratch.ts';

test('a pinned package comes from the first mirror that has it unchanged', async () => {
  const root = scratchDirectory();
  const digests = [];
  for (const mirror of ['changed', 'good']) {
    const tree = join(root, mirror, 'tree');
    mkdirSync(join(tree, 'DEBIAN'), { recursive: true });
    writeFileSync(join(tree, 'DEBIAN/control'), 'Package: shim\nVersion: 1\nArchitecture: all\n');
    writeFileSync(join(tree, 'shim.efi'), mirror);
    const deb = join(root, mirror, 'shim.deb');
    await run('dpkg-deb', ['--build', tree, deb]);
    digests.push(createHash('sha256').update(readFileSync(deb)).digest('hex'));
  }
  const mirrors = ['empty', 'changed', 'good'].map((name) => `copy:${root}/${name}/`);
  const target = join(root, 'out');

  await expect(extractPinned('shim.deb', digests[1], target, mirrors.slice(0, 2))).rejects.toThrow(/hash sum/i);
  expect(existsSync(target)).toBe(false);
  await extractPinned('shim.deb', digests[1], target, mirrors);
  expect(readFileSync(join(target, 'shim.efi'), 'utf8')).toBe('good');
});

test('a file without the table of drivers is not passed off as snp.efi', () => {
  expect(() => withFirmwareDrivers(Buffer.alloc(4096))).toThrow('table of drivers cannot be found');
});
