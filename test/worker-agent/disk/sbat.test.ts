import { expect, test } from 'vitest';
import { revocationOf } from '../../../worker-agent/src/disk/boot/sbat.ts';

const LEVEL = 'sbat,1,2024010900\nshim,4\ngrub,3\ngrub.debian,4\n';
const loader = (...components: string[]) =>
  Buffer.from(
    `MZ\0${LEVEL}\0sbat,1,SBAT Version,sbat,1,url\n${components.join(',Vendor,name,1.0,url\n')},\n\0\nshim,1,`,
  );

test.each([
  [['shim,4', 'shim.debian,1'], undefined],
  [['grub,10', 'grub.ubuntu,1'], undefined],
  [['shim,3'], 'it is generation 3 of shim, and this machine requires 4'],
  [['grub,3', 'grub.debian,1'], 'it is generation 1 of grub.debian, and this machine requires 4'],
])('the revocation of a loader with %j is: %s', (components, reason) => {
  expect(revocationOf(loader(...components), LEVEL)).toBe(reason);
});
