import { createHash, randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { findInList } from '../../src/imaging/checksum.ts';
import { pooledHashers } from '../../src/imaging/native/sha2.ts';

const [right, wrong] = ['a1'.repeat(32), 'b2'.repeat(32)];

test.each([
  ['sha256sum in text mode', `${wrong}  os.img.manifest\n${right}  os.img\n`],
  ['sha256sum in binary mode, as Ubuntu', `${wrong} *other-os.img\n${right} *os.img\n`],
  ['tagged, as Rocky', `# os.img: 645988352 bytes\nSHA256 (os.img) = ${right}\nSHA256 (os2.img) = ${wrong}\n`],
  ['signed', `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nSHA256 (os.img) = ${right}\n-----BEGIN PGP`],
  ['upper case, with CRLF', `${right.toUpperCase()}  ./os.img\r\n`],
  ['CR alone', `${wrong}  other.img\r${right}  os.img\r`],
  ['digits alone', `${right}\n`],
  ['one name in two folders', `${wrong}  arm64/os.img\n${right}  amd64/os.img\n`],
])('a list: %s', (_, list) => {
  expect(findInList(list, '/pub/amd64/os.img', 'SUMS')).toEqual({ algorithm: 'sha256', hex: right });
});

test.each([
  [`${wrong}  other.img\n`, 'SUMS has no checksum for os.img. It names other.img'],
  [`${'c'.repeat(32)}  os.img\n`, 'It holds no SHA-256 or SHA-512 line'],
  [`${right}  a/os.img\n${wrong}  b/os.img\n`, 'several checksums for os.img'],
])('a list that does not settle it is an error (%#)', (list, message) => {
  expect(() => findInList(list, '/os.img', 'SUMS')).toThrow(message);
});

test.each(['sha256', 'sha512'] as const)("the thread pool's %s agrees with Node's", async (algorithm) => {
  const newHasher = await pooledHashers();
  expect(newHasher).not.toBe(createHash);
  const [ours, theirs] = [newHasher(algorithm), createHash(algorithm)];
  for (const length of [0, 1, 300_001, 63, 1_000_000, 5]) {
    const data = randomBytes(length);
    theirs.update(data);
    await ours.update(data);
  }
  expect(ours.digest('hex')).toBe(theirs.digest('hex'));
});
