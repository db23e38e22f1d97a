import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { container } from '../../../src/contract/protocol/actions/container.ts';
import { prepareBundle } from '../../../worker-agent/src/oci/bundle.ts';
import { agentWith, diskFile, rootTest, scratch, tree } from '../disk/fixtures.ts';
import { serve } from '../disk/serve.ts';
import { ociLayout } from './images.ts';
import { privateRegistry } from './private-registry.ts';

/** A registry of one layout that wants a bearer token and keeps its blobs on another host, as the public ones do. */
async function tokenRegistry(image: ReturnType<typeof ociLayout>) {
  const requests: string[] = [];
  const read = (url = '') =>
    readFileSync(`${image.layout}/blobs/sha256/${(/[\da-f]{64}$/.exec(url) ?? [image.digest.slice(7)])[0]}`);
  const storage = await serve(({ url, headers }, response) =>
    response.writeHead(headers.authorization ? 400 : 200).end(read(url)),
  );
  const host: string = await serve(({ url = '', headers }, response) => {
    requests.push(decodeURIComponent(url));
    if (url.startsWith('/token')) return response.end('{"access_token":"t0ken"}');
    if (headers.authorization !== 'Bearer t0ken') {
      return response
        .writeHead(401, { 'www-authenticate': `Bearer realm="http://${host}/token",service="test"` })
        .end();
    }
    return url.includes('/blobs/')
      ? response.writeHead(307, { location: `http://${storage}${url}` }).end()
      : response.end(read(url));
  });
  return { requests, input: { image: `${host}/tool`, plainHttp: true }, host };
}

/** crun itself runs in test/vm/extended/container.test.ts, since it refuses some hosts' cgroups. */
async function prepare(input: object, mappings: string[] = []) {
  const bundle = scratch();
  await prepareBundle(container.input.parse(input), bundle, agentWith(mappings).context);
  return { rootfs: `${bundle}/rootfs`, ...JSON.parse(readFileSync(`${bundle}/config.json`, 'utf8')) };
}

rootTest('an image from a private registry becomes a bundle with its layers, settings, volumes and disk', async () => {
  const { host, push, access } = await privateRegistry();
  const base = tree({ 'data/gone': '', 'data/kept': 'base', 'data/changed': 'base', 'opaque/old': '' });
  const top = tree({ 'data/.wh.gone': '', 'data/changed': 'top', 'opaque/.wh..wh..opq': '', 'opaque/new': '' });
  const settings = { Entrypoint: ['sh', '-c'], Cmd: ['default'], Env: ['A=image', 'B=image'], WorkingDir: '/data' };
  const { layout, digest } = ociLayout([base, top], settings);
  push(layout, 'team/tool:1', '--all');
  push(layout, 'team/tool:docker', '--format=v2s2');
  const [disk, shared] = [diskFile(1), scratch()];

  const input = { ...access, command: ['given'], env: { B: 'a "b"' }, volumes: [`${shared}:/in:ro`, '/dev:/dev'] };
  const { rootfs, process, mounts } = await prepare({ image: `${host}/team/tool@${digest}`, ...input }, [
    `/dev/sda=${disk}`,
  ]);
  expect([readdirSync(`${rootfs}/data`), readdirSync(`${rootfs}/opaque`)]).toEqual([['changed', 'kept'], ['new']]);
  expect(readFileSync(`${rootfs}/data/changed`, 'utf8')).toBe('top');
  expect(process).toMatchObject({ args: ['sh', '-c', 'given'], cwd: '/data' });
  expect(process.env.filter((pair) => /^(A|B|INGOT_DISK)=/.test(pair))).toEqual([
    'A=image',
    'B=a "b"',
    'INGOT_DISK=/dev/sda',
  ]);
  expect(process.capabilities.bounding).not.toContain('CAP_MKNOD');
  expect(mounts.filter(({ type }) => type === 'bind')).toMatchObject([
    { source: disk, destination: '/dev/sda' },
    { source: shared, destination: '/in', options: expect.arrayContaining(['ro', 'nodev']) },
  ]);

  const mirrored = await prepare({ image: 'registry.example/tool:docker', mirror: `https://${host}/team`, ...access });
  expect(mirrored.process.args).toEqual(['sh', '-c', 'default']);

  const image = `${host}/team/tool:1`;
  await expect(prepare({ image, ...access, password: 'wrong' })).rejects.toThrow('Check the password of ci');
  await expect(prepare({ image, ca: access.ca })).rejects.toThrow('Give a username and password');
  await expect(prepare({ image, ...access, ca: '' })).rejects.toThrow('`ca`');
  await expect(prepare({ image: `${image}0`, ...access })).rejects.toThrow('404');
  await expect(prepare({ image, ...access, volumes: ['/dev:/host'] })).rejects.toThrow('is refused');
});

rootTest("a bearer token is fetched once and kept from the blobs' host, and the image's user is honoured", async () => {
  const root = tree({ 'etc/passwd': 'app:x:1200:1300::/:/bin/sh\n' });
  const { host, requests } = await tokenRegistry(ociLayout([root], { User: 'app', Cmd: ['id'] }));
  const { process } = await prepare({ image: 'tool', mirror: `http://${host}` });
  expect(process).toMatchObject({ user: { uid: 1200, gid: 1300 }, capabilities: { effective: [] } });
  expect(requests.filter((url) => url.startsWith('/token'))).toEqual([
    '/token?service=test&scope=repository:library/tool:pull',
  ]);
});

rootTest('an image that is altered, or for another processor, does not run', async () => {
  const { run, seen } = agentWith([]);
  const image = ociLayout([tree({ a: '' }), tree({ b: '' })], { Cmd: ['id'] });
  const [first, second] = image.layers.map(({ digest }) => `${image.layout}/blobs/${digest.replace(':', '/')}`);
  writeFileSync(second, readFileSync(first));
  await expect(run('container', (await tokenRegistry(image)).input)).rejects.toThrow('Checksum mismatch for a layer');
  const foreign = await tokenRegistry(ociLayout([], {}, ['s390x']));
  await expect(run('container', foreign.input)).rejects.toThrow('only for linux/s390x');
  expect(seen.wrote).toBe(false);
});

rootTest("a link in one layer does not lead the next layer's files or whiteouts out of the image", async () => {
  const outside = tree({ precious: '' });
  const base = scratch();
  for (const name of ['link', 'etc']) symlinkSync(outside, `${base}/${name}`);
  const top = tree({ 'link/file': '', 'link/.wh.precious': '', '.wh...': '' });
  const { input } = await tokenRegistry(ociLayout([base, top], { Cmd: ['ls', '/link/file'] }));
  expect(readdirSync(`${(await prepare(input)).rootfs}/link`)).toEqual(['file']);
  expect(readdirSync(outside)).toEqual(['precious']);
});
