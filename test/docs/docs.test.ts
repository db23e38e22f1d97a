import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { actionDefinitions } from '../../src/protocol/actions/index.ts';
import { packagePath } from '../../src/system/package.ts';
import { TestServer } from '../support/server.ts';

const files = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(packagePath('docs'), { recursive: true }).map((file) => `docs/${file}`),
];
const pages = files.filter((file) => file.endsWith('.md'));
const read = (file) => readFileSync(packagePath(file), 'utf8');

/** The records of one page are applied together, so that they can refer to each other. */
function recordsIn(file) {
  if (file.endsWith('.yaml')) return read(file);
  const blocks = [...read(file).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, block]) => block);
  return blocks.filter((block) => /^apiVersion:/m.test(block)).join('---\n');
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
