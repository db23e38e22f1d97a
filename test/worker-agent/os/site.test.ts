import { X509Certificate } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  addSettings,
  checkSite,
  droppedAdditions,
  normalizeSite,
  placeModules,
} from '../../../worker-agent/os/site.ts';
import { certificate } from '../../features/bmc/support.ts';
import { scratchDirectory } from './scratch.ts';

function tree(files: Record<string, string | Buffer>) {
  const root = scratchDirectory();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(join(root, path, '..'), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

test.each([
  [{ packages: ['curl,wget'] }, 'not the name of a Debian package'],
  [{ modules: ["x'y"] }, 'neither a module'],
  [{ firmware: ['/nonexistent/fw.bin'] }, '/nonexistent/fw.bin does not exist'],
  [{ ca: [import.meta.filename] }, 'not a certificate'],
  [{ proxy: 'http://me:secret@192.0.2.8:3128' }, 'takes no password'],
  [{ proxy: 'http://192.0.2.8:3128', direct: "a';reboot" }, '--direct takes'],
])('%j is refused', (site, message) => expect(checkSite(site)).rejects.toThrow(message));

test('the order of the flags makes no other image', () => {
  expect(normalizeSite({ packages: ['b', 'a', 'b'] })).toEqual(normalizeSite({ packages: ['a', 'b'] }));
  expect(normalizeSite({ packages: [] })).toBeUndefined();
});

test('what a build drops is named by its flags', () => {
  const before = { kernel: 'backports', packages: ['a', 'b'], ca: ['/site.pem'], proxy: undefined } as const;
  expect(droppedAdditions(before, { packages: ['b'] })).toEqual([
    '--kernel backports',
    '--package a',
    '--ca /site.pem',
  ]);
  expect(droppedAdditions(undefined, before)).toEqual([]);
});

test('a certificate may be DER, and a private key beside one stays out of the image', async () => {
  const [withKey, other] = [certificate(), certificate()];
  const given = tree({ 'a.pem': withKey.key.replaceAll('\n', '\r\n'), 'b.cer': new X509Certificate(other.cert).raw });
  const root = tree({ 'etc/ssl/certs/ca-certificates.crt': '', 'etc/ingot/start': '' });
  await addSettings(root, { ca: [join(given, 'a.pem'), join(given, 'b.cer')] });
  expect(readFileSync(join(root, 'etc/ingot/site-ca.crt'), 'utf8')).toBe(withKey.cert + other.cert);
});

test('a module that the kernel lacks, or a file that is not built for it, is refused', async () => {
  const root = tree({
    'usr/lib/modules/6.1/kernel/dm-x.ko.xz': '',
    'usr/lib/modules/6.1/modules.builtin': '',
    'own.ko': '',
  });
  expect(await placeModules(root, { modules: ['dm_x'] })).toEqual(['dm_x']);
  await expect(placeModules(root, { modules: ['dm_y'] })).rejects.toThrow('Linux 6.1 has no module dm_y');
  await expect(placeModules(root, { modules: [join(root, 'own.ko')] })).rejects.toThrow('linux-headers-6.1');
});
