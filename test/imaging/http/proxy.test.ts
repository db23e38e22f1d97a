import { expect, test } from 'vitest';
import { proxyFromEnvironment } from '../../../src/imaging/http/proxy.ts';

test.each([
  ['0.0.0.0/0', 'http://192.0.2.7/f', undefined],
  ['::/0', 'http://[2001:db8::1]/f', undefined],
  ['0.0.0.0/0', 'http://images.example/f', 'proxy.example'],
  ['192.0.2.0/-1', 'http://192.0.2.7/f', 'proxy.example'],
  ['192.0.2.0/', 'http://192.0.2.7/f', 'proxy.example'],
])('no_proxy=%s sends %s to %s', (no_proxy, url, expected) => {
  expect(proxyFromEnvironment(new URL(url), { http_proxy: 'proxy.example', no_proxy })?.host).toBe(expected);
});
