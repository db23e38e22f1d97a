import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../worker-agent/os/scratch.ts';

function script(args: string[], PATH = process.env.PATH) {
  return spawnSync(process.execPath, ['scripts/system-packages.mjs', ...args], { env: { PATH }, encoding: 'utf8' });
}

test('names the packages whose programs are absent, and no others', () => {
  const path = scratchDirectory();
  writeFileSync(join(path, 'zstd'), '');
  const missing = script(['missing', 'server'], path).stdout.trim().split(' ');
  expect(missing).toContain('xz-utils');
  expect(missing).not.toContain('zstd');
});

test('on a system without apt it names them and stops', () => {
  const { status, stderr } = script(['install', 'server'], scratchDirectory());
  expect(stderr).toMatch(/Missing system packages: .*xz-utils/);
  expect(stderr).toContain("Install this system's equivalents");
  expect(status).toBe(1);
});

test('refuses an unknown group', () => {
  expect(script(['missing', 'sever'])).toMatchObject({ status: 1, stderr: 'There is no group "sever".\n' });
});
