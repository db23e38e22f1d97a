import { mkdirSync, readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { cached } from '../../../worker-agent/os/cache.ts';
import { scratchDirectory } from './scratch.ts';

let cache: string;
let recipe: string;

beforeEach(() => {
  [cache, recipe] = [scratchDirectory(), scratchDirectory()];
  writeFileSync(join(recipe, 'list'), 'one');
  vi.stubEnv('INGOT_CACHE_DIR', cache);
  return () => vi.unstubAllEnvs();
});

async function build(result: string, refresh = false) {
  const directory = await cached({ name: 'image', inputs: [recipe], refresh }, async (output) =>
    writeFileSync(join(output, 'result'), result),
  );
  return readFileSync(join(directory, 'result'), 'utf8');
}

test('builds again only when the contents or the name of an input change', async () => {
  expect(await build('first')).toBe('first');
  expect(await build('second')).toBe('first');
  writeFileSync(join(recipe, 'list'), 'two');
  expect(await build('third')).toBe('third');
  renameSync(join(recipe, 'list'), join(recipe, 'other'));
  expect(await build('fourth')).toBe('fourth');
});

test('a refresh replaces the entry', async () => {
  await build('old');
  expect(await build('new', true)).toBe('new');
  expect(await build('unused')).toBe('new');
});

test('a failed build leaves nothing, and a failed refresh keeps what was there', async () => {
  const fail = (refresh: boolean) =>
    cached({ name: 'image', inputs: [recipe], refresh }, async (output) => {
      writeFileSync(join(output, 'result'), 'half');
      throw new Error('no mirror');
    });
  await expect(fail(false)).rejects.toThrow('no mirror');
  expect(readdirSync(cache)).toEqual([]);
  await build('whole');
  await expect(fail(true)).rejects.toThrow('no mirror');
  expect(await build('unused')).toBe('whole');
});

test('builds that race agree on one result', async () => {
  expect(new Set(await Promise.all([build('a'), build('b'), build('c')])).size).toBe(1);
  expect(readdirSync(cache)).toHaveLength(1);
});

test('drops its own entries after a month without use, and nothing else', async () => {
  const [stale, foreign] = [join(cache, 'image-0123456789abcdef'), join(cache, 'notes')];
  for (const path of [stale, foreign]) {
    mkdirSync(path);
    utimesSync(path, 0, 0);
  }
  await build('new');
  expect(readdirSync(cache)).toContain(basename(foreign));
  expect(readdirSync(cache)).not.toContain(basename(stale));
});
