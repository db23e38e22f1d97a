import { readFileSync } from 'node:fs';
import { it } from 'vitest';
import { compressed, dirtyDisk, expectOnDisk, MiB, sampleImage, sha256 } from '../support/image-files.ts';
import { serveFiles } from '../support/image-server.ts';
import { AGENT, launch } from '../support/processes.ts';

const agent = (line: string) => launch(AGENT, line.split(' ').filter(Boolean)).exited;

it('runs one action with no server, and sees no disk but those that it is given', async ({ expect }) => {
  const image = sampleImage();
  const packed = compressed('zstd', image);
  const { url } = await serveFiles({ '/os': packed });
  const disk = dirtyDisk(20 * MiB);
  const write = (device) =>
    agent(
      `run write-image --disk /dev/sdx=${disk} --with disk=${device} --with image=${url}/os --with checksum=${sha256(packed)}`,
    );
  const before = readFileSync(disk);
  expect(await write('/dev/sdy')).toMatchObject({ code: 1, stderr: expect.stringContaining('/dev/sdx') });
  expect(readFileSync(disk).equals(before)).toBe(true);
  expect(await write('/dev/sdx')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`digest=${sha256(packed)}`),
  });
  expectOnDisk(disk, image);
});

it.concurrent.for([
  ['run write-imag', 2, 'Use one of: '],
  ['run write-image --with imag=x', 1, 'imag'],
  ['--nonsense', 2, '--help'],
  ['', 1, 'ingot hardware agent-env'],
] as const)('refuses `%s` with exit code %i', async ([line, code, words], { expect }) => {
  expect(await agent(line)).toMatchObject({ code, stderr: expect.stringContaining(words) });
});
