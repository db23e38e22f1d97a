import { expect, test } from 'vitest';
import { maskPasswords } from '../../../src/features/templates/passwords.ts';

test.each([
  ['users:\n  - hashed_passwd: "$6$salt$hash"\n    name: ops', 'users:\n  - hashed_passwd: ********\n    name: ops'],
  ['- password: not-false', '- password: ********'],
  ['curl https://bob:p@ss@host/a@b', 'curl https://bob:********@host/a@b'],
  [
    '-----BEGIN EC PRIVATE KEY-----\n  AA+/\n  BB==\n  -----END EC PRIVATE KEY-----',
    '-----BEGIN EC PRIVATE KEY-----\n  ********\n  -----END EC PRIVATE KEY-----',
  ],
])('masks %j', (text, shown) => expect(maskPasswords(text)).toBe(shown));

test.each([
  'lock_passwd: false',
  'token: "{{outputs.join.token}}"',
  'token: $TOKEN',
  'password: "********"',
  'secret:\n  name: tls',
  'http://host:8080/a@b',
])('leaves %j as it is', (text) => expect(maskPasswords(text)).toBe(text));
