import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { actionDefinitions } from '../../src/contract/protocol/actions/index.ts';
import { volumeChoice } from '../../src/contract/protocol/actions/volume.ts';
import { diskChoice } from '../../src/contract/protocol/machine.ts';
import { errorSchema } from '../../src/contract/schema/errors.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import { launch } from '../support/processes.ts';
import { hardware } from '../support/records.ts';
import { TestServer } from '../support/server.ts';
import { blocksIn, files, pages, read } from './pages.ts';

/** The records of one page are applied together, so that they can refer to each other. */
function recordsIn(file) {
  if (file.endsWith('.yaml')) return read(file);
  return blocksIn(file, 'yaml')
    .filter((block) => /^apiVersion:/m.test(block))
    .join('---\n');
}

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

it.each(files.filter((file) => /\.(md|yaml)$/.test(file) && recordsIn(file)))(
  'accepts the records in %s',
  async (file) => {
    const { status, text } = await server.api('POST', '/apply?dryRun=true', recordsIn(file));
    expect(status, text).toBe(200);
  },
);

it("accepts each action's examples", () => {
  for (const { name, input, examples } of actionDefinitions.values())
    for (const example of examples) expect(input.safeParse(example).error, name).toBeUndefined();
});

it('accepts the ways to name a disk and a volume', () => {
  const [disks, volumes] = blocksIn('docs/disks.md', 'yaml').map((block) =>
    block
      .trim()
      .split('\n')
      .map((line) => load(line)),
  );
  for (const { disk } of disks) expect(diskChoice.safeParse(disk).error).toBeUndefined();
  for (const volume of volumes) expect(volumeChoice.safeParse(volume).error).toBeUndefined();
});

it('imports each table', async () => {
  const tables = pages.flatMap((page) => blocksIn(page, 'csv'));
  expect(tables).not.toEqual([]);
  for (const table of tables) {
    writeFileSync(join(server.directory, 'table.csv'), table);
    const { code, stderr } = await server.cli(['hardware', 'push', '--file', 'table.csv', '--dry-run']);
    expect(code, stderr).toBe(0);
  }
});

it('shows an error as the API gives it', async () => {
  const shown = errorSchema.parse(JSON.parse(blocksIn('docs/api.md', 'json')[0]));
  const misspelt =
    'apiVersion: ingot/v1\nkind: Hardware\nmetadata: { name: a }\nspec:\n  arch: x86_64\n  interface: []\n';
  const { body } = await server.api('POST', '/apply', misspelt);
  expect(body.code).toBe(shown.code);
  expect(body.problems.map((problem) => ({ ...problem, file: 'rack-1.yaml' }))).toContainEqual(shown.problems[0]);
});

it("runs the client's example", async ({ onTestFinished }) => {
  const own = await TestServer.start();
  onTestFinished(() => own.stop());
  await own.apply([hardware('node-01')]);
  const [example] = blocksIn('docs/api.md', 'ts');
  const script = join(own.directory, 'example.mjs');
  writeFileSync(
    script,
    example.replace("'ingot'", `'${packagePath('dist/client.js')}'`).replace('https://ingot.example:42114', own.url),
  );
  const running = launch(script, [], { env: { INGOT_TOKEN: own.token } });
  onTestFinished(() => running.kill());
  expect(await running.said(/^\w+$/m)).toContain('pending');
});

it('has no link that leads nowhere', () => {
  const anchorsOf = (file) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(packagePath(target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
