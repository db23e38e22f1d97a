import { expect, it } from 'vitest';
import { guard, outOfReach } from '../../../src/features/images/reach.ts';
import { downloadBytes } from '../../../src/imaging/http/download.ts';
import { serveFiles } from '../../support/image-server.ts';

it.each([
  ['192.0.2.1', true, true],
  ['10.0.0.1', true, true],
  ['2001:db8::1', true, true],
  ['127.0.0.1', false, true],
  ['0.0.0.0', false, true],
  ['::1', false, true],
  ['::ffff:7f00:1', false, true],
  ['169.254.1.1', false, false],
  ['::ffff:169.254.1.1', false, false],
  ['fe80::1%eth0', false, false],
  ['fd00:ec2::254', false, false],
])('%s is read for machines elsewhere: %s, and for agents on this host: %s', (address, elsewhere, here) => {
  expect([false, true].map((shares) => outOfReach(address, shares) === undefined)).toEqual([elsewhere, here]);
});

const read = (url: string, options: object) =>
  downloadBytes(url, { signal: new AbortController().signal, proxy: false, ...options }, 100);

it('sends nothing to a refused address, whether it is given by number or by name', async () => {
  const { url, requests } = await serveFiles({ '/os': 'data' });
  const named = `${url.replace('127.0.0.1', 'localhost')}/os`;
  const [open, strict] = [true, false].map((shares) => guard((address) => outOfReach(address, shares)));
  // This leaves a connection open for the next download.
  await read(named, {});
  expect(String(await read(named, open))).toBe('data');
  for (const each of [`${url}/os`, named]) await expect(read(each, strict)).rejects.toThrow("server's own address");
  await expect(read(named, { lookup: strict.lookup })).rejects.toThrow("server's own address");
  expect(requests).toHaveLength(2);
});

it('checks where a redirect leads', async () => {
  const { url, requests } = await serveFiles({
    '/os': (_, response) => response.writeHead(302, { location: '/inside' }).end(),
    '/inside': 'data',
  });
  const afterFirst = guard(() => (requests.length > 0 ? 'refused' : undefined));
  await expect(read(`${url}/os`, afterFirst)).rejects.toThrow('refused');
  expect(requests.map(({ path }) => path)).toEqual(['/os']);
});
