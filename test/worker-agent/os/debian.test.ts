import { expect, test } from 'vitest';
import { aptSources, withBackports } from '../../../worker-agent/os/debian.ts';

const debianHost = [
  'Vendor https://vendor.example/apt/',
  'Debian-Security http://mirror.example/security/',
  'Debian http://mirror.example/debian/',
];

test("a Debian host's own mirrors serve the boot image's release", () => {
  expect(aptSources('trixie', debianHost)).toEqual([
    'deb http://mirror.example/debian/ trixie main non-free-firmware',
    'deb http://mirror.example/security/ trixie-security main non-free-firmware',
  ]);
});

test("an Ubuntu mirror or a CD is no use, and leaves the choice to mmdebstrap's defaults", () => {
  expect(aptSources('trixie', ['Ubuntu http://mirror.example/ubuntu/', 'Debian cdrom://disc/'])).toEqual([]);
});

test('a mirror that the user names is the only source', () => {
  expect(aptSources('trixie', debianHost, 'http://own.example/debian')).toEqual([
    'deb http://own.example/debian trixie main non-free-firmware',
  ]);
});

test('the backports come from the main mirror', () => {
  expect(withBackports(aptSources('trixie', debianHost)).slice(2)).toEqual([
    'deb http://mirror.example/debian/ trixie-backports main non-free-firmware',
  ]);
});
