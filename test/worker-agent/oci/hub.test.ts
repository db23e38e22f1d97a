import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { container } from '../../../src/contract/protocol/actions/container.ts';
import { prepareBundle } from '../../../worker-agent/src/oci/bundle.ts';
import { agentWith, diskFile, rootTest, scratch, tree } from '../disk/fixtures.ts';
import { account, dockerRegistry, localHub } from './hub.ts';
import { artifactLayout, ociLayout } from './images.ts';

const imageOf = (command: string) => ociLayout([tree({ file: '' })], { Cmd: [command] }).layout;

/** The command of the image that was pulled. */
async function pull(input: object) {
  const bundle = scratch();
  await prepareBundle(container.input.parse(input), bundle, agentWith([]).context);
  return JSON.parse(readFileSync(`${bundle}/config.json`, 'utf8')).process.args[0];
}

rootTest("Docker Hub's names mean what they do to Docker, and an image that has not changed counts once", async () => {
  const hub = await localHub();
  hub.push(imageOf('official'), 'library/tool:latest');
  hub.push(imageOf('ours'), 'team/tool:1');
  hub.pullsLeft = 2;
  for (const image of ['tool', 'docker.io/tool', 'docker.io/library/tool:latest', 'index.docker.io/tool'])
    expect(await pull({ image, ...hub.access })).toBe('official');
  for (const image of ['team/tool:1', 'docker.io/team/tool:1'])
    expect(await pull({ image, ...hub.access })).toBe('ours');

  hub.pullsLeft = 1;
  hub.push(imageOf('newer'), 'team/tool:1');
  expect(await pull({ image: 'team/tool:1', ...hub.access })).toBe('newer');
});

rootTest('at the pull limit it asks once and names the ways out, and both work', async () => {
  const hub = await localHub();
  hub.push(imageOf('limited'), 'library/limited:1');
  const image = 'docker.io/limited:1';
  const mirror = `http://${await dockerRegistry({ proxy: { remoteurl: `http://${hub.host}` } })}`;
  hub.pullsLeft = 1;
  expect(await pull({ image, mirror })).toBe('limited');

  hub.requests.length = 0;
  await expect(pull({ image, ...hub.access })).rejects.toThrow(
    /^Docker Hub allows no more pulls.*behind one address.*`mirror`.*`username` and `password`/,
  );
  expect(hub.requests.filter((each) => each.includes('/manifests/sha256'))).toHaveLength(1);
  expect(await pull({ image, ...hub.access, ...account })).toBe('limited');
  // Under another address, so that this is another machine's first pull.
  expect(await pull({ image, mirror: mirror.replace('127.0.0.1', 'localhost') })).toBe('limited');
});

rootTest('a download that breaks after its token has ended logs in again, and goes on where it was', async () => {
  const hub = await localHub();
  const content = randomBytes(2 << 20);
  hub.push(artifactLayout(content).layout, 'team/os:raw');
  const write = (disk: string, meanwhile: () => void) => {
    hub.tokenSeconds = 2;
    hub.onBlob = async (blob, response) => {
      response.write((await buffer(blob)).subarray(0, 1 << 20));
      await sleep(3100);
      hub.tokenSeconds = 300;
      hub.requests.length = 0;
      meanwhile();
      response.destroy();
    };
    return agentWith(disk).run('write-artifact', { image: 'docker.io/team/os:raw', ...hub.access, ...account });
  };
  const disk = diskFile(4);
  await write(disk, () => {});
  expect(readFileSync(disk).subarray(0, content.length).equals(content)).toBe(true);
  expect(hub.requests.map((each) => /blobs|token|manifests/.exec(each)[0])).toEqual(['blobs', 'token', 'blobs']);

  const refused = write(diskFile(4), () => Object.assign(hub, { isLoginRefused: true }));
  await expect(refused).rejects.toThrow('Check the password of ci');
});
