import { hostname } from 'node:os';
import { expect, it } from 'vitest';
import { peersFor } from '../../../src/features/agents/peers.ts';

const addresses = ['127.0.0.1', '198.51.100.2', '192.0.2.2', '::1', '2001:db8::2'];
const copy = (host, name = 'elsewhere') => ({
  hostname: name,
  addresses,
  agent: { host, port: 1 },
  boot: { host, port: 2 },
});

it.each([
  ['http://192.0.2.1:9', copy('0.0.0.0'), '192.0.2.2'],
  ['http://198.51.100.1:9', copy('0.0.0.0'), '198.51.100.2'],
  ['http://[2001:db8::1]:9', copy('::'), '[2001:db8::2]'],
  ['http://192.0.2.1:9', copy('203.0.113.7'), '203.0.113.7'],
  ['http://127.0.0.1:9', copy('0.0.0.0', hostname()), '127.0.0.1'],
  ['http://127.0.0.1:9', copy('127.0.0.1'), undefined],
  ['http://192.0.2.1:9', copy('127.0.0.1', hostname()), undefined],
  ['', copy('0.0.0.0'), undefined],
])('gives an agent that came in at %j the nearest address that it can reach (%#)', (bootUrl, other, host) => {
  expect(peersFor(bootUrl, [other])).toEqual(host ? [{ address: `${host}:1`, bootUrl: `http://${host}:2` }] : []);
});
