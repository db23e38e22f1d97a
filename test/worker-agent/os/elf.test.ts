import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { neededLibraries } from '../../../worker-agent/os/elf.ts';

test.each(['/bin/sh', '/bin/tar', process.execPath])('finds the same libraries in %s as readelf', (path) => {
  const listing = execFileSync('readelf', ['--dynamic', path], { encoding: 'utf8' });
  const expected = [...listing.matchAll(/\(NEEDED\).*\[(.+)\]/g)].map((match) => match[1]);
  expect(expected).toContain('libc.so.6');
  expect(neededLibraries(readFileSync(path))).toEqual(expected);
});

test.each(['', '#!/bin/sh\n'])('a file that is no ELF needs none: %j', (text) => {
  expect(neededLibraries(Buffer.from(text))).toEqual([]);
});
