// cloud-init's own loader reads what the server renders, and the YAML that the user wrote. The two must agree.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { inDebian } from '../networks/support/debian.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([hardware('n1')]);
});
afterAll(() => server?.stop());

const LOADER = `import json
from cloudinit.util import load_yaml
def typed(value):
    if isinstance(value, dict): return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else repr(value)
print(json.dumps([typed(load_yaml(text)) for text in json.load(open('/tmp/texts.json'))]))`;

/** Each scalar as Python shows it, so that its type counts. */
async function read(...texts: string[]) {
  const work = mkdtempSync(join(server.directory, 'work-'));
  writeFileSync(join(work, 'texts.json'), JSON.stringify(texts));
  return JSON.parse(await inDebian(work, ['python3', '-c', LOADER]));
}

const template = (name: string, rest: string, action = '{ name: a, uses: noop }') =>
  `apiVersion: ingot/v1\nkind: Template\nmetadata: { name: ${name} }\nspec:\n  tasks: [{ name: main, actions: [${action}] }]\n${rest}\n`;

async function userData(name: string, ...flags: string[]) {
  const { stdout, stderr } = await server.cli([
    'template',
    'render',
    name,
    '-r',
    'n1',
    '--text',
    'user-data',
    ...flags,
  ]);
  expect(stdout, stderr).toMatch(/^#cloud-config\n/);
  return stdout;
}

const USUAL =
  `no No NO yes on Off y n true ~ null 0644 0o644 0999 00 -0 +1 1_000 0x1F 0b11 12:30 1.10 1.0 1. .5 1e3 1.0e+3
  .inf -.INF .nan 99999999999999999999 2030-01-01 2030-01-01T10:00:00Z 192.0.2.1 10GB`.split(/\s+/);
const generated = fc
  .sample(fc.string({ unit: fc.constantFrom(...'0011789._:+-exb'), minLength: 1, maxLength: 6 }), {
    seed: 1,
    numRuns: 1000,
  })
  // The rest are no scalars, or are ones at which the loader itself fails.
  .filter((text) => !/^(-|---|\.\.\.)$|:$|^:|^[-+]?0[xb]_+$/.test(text));
const scalars = [...new Set([...USUAL, ...generated])];
const MAPPING = `{ ${scalars.map((text, index) => `k${index}: [${text} , "${text}", '${text}']`).join(', ')} }`;

test('a mapping in a template means what it would to cloud-init, also once it is printed and applied again', async () => {
  await server.apply(template('own', `  cloudInit: { userData: ${MAPPING} }`));
  const [wanted, got] = await read(MAPPING, await userData('own'));
  expect(wanted.k0).toEqual(['False', "'no'", "'no'"]);
  expect(got).toEqual(wanted);
  const printed = await server.cli(['template', 'get', 'own', '-o', 'yaml']);
  expect((await server.apply(printed.stdout)).items).toMatchObject([{ result: 'unchanged' }]);
}, 600_000);

test('so does a parameter, however it is given', async () => {
  const value = '{ users: [{ name: ops, sudo: no, lock_passwd: off, gecos: "no" }], mode: 0644, text: "0644" }';
  const uses = '  cloudInit: { userData: "{{params.config}}" }';
  await server.apply(template('given', `  parameters: { config: { type: map, default: ${value} } }\n${uses}`));
  await server.apply(template('bare', `  parameters: { config: { type: map } }\n${uses}`));
  const pasted = '  cloudInit: { userData: "#cloud-config\\n{{json params.config}}" }';
  await server.apply(template('pasted', `  parameters: { config: { type: map } }\n${pasted}`));
  writeFileSync(join(server.directory, 'params.yaml'), `config: ${value}`);
  const [wanted, ...got] = await read(
    value,
    await userData('given'),
    await userData('bare', '-p', `config=${value}`),
    await userData('bare', '--params-file', 'params.yaml'),
    await userData('pasted', '--params-file', 'params.yaml'),
  );
  expect(wanted).toMatchObject({ mode: '420', text: "'0644'" });
  expect(got).toEqual([wanted, wanted, wanted, wanted]);
}, 600_000);

test('everywhere else a parameter keeps its spelling, and a MAC stays a MAC', async () => {
  const action = `{ name: a, uses: write-file, with: { path: /a, mode: "{{params.m.mode}}", content: "{{params.country}} {{join params.l ','}}" } }`;
  const rest = `  parameters: { m: { type: map }, l: { type: list }, country: {} }
  cloudInit:
    userData: { a: "{{params.country}}", b: "v{{params.l.[0]}}", c: { literal: 0644 }, mac: 52:54:00:12:34:56 }`;
  await server.apply(template('spelt', rest, action));
  writeFileSync(join(server.directory, 'spelt.yaml'), 'm: { mode: 0640 }\nl: [1.10, no]\ncountry: no');
  const { stdout } = await server.cli([
    'template',
    'render',
    'spelt',
    '-r',
    'n1',
    '--params-file',
    'spelt.yaml',
    '-o',
    'json',
  ]);
  const { tasks, cloudInit } = JSON.parse(stdout);
  expect(tasks[0].actions[0].with).toMatchObject({ mode: '0640', content: 'no 1.10,no' });
  expect(await read(cloudInit.userData)).toEqual([
    { a: "'no'", b: "'v1.10'", c: "'0644'", mac: "'52:54:00:12:34:56'" },
  ]);
}, 600_000);

test('a value that only looks like an unquoted scalar cannot change the structure', async () => {
  await server.apply(template('any', '  parameters: { m: { type: map } }\n  cloudInit: { userData: "{{params.m}}" }'));
  const params = { m: { a: { $plain: 'no\nruncmd: [id]' } } };
  const { cloudInit } = await server.ok('POST', '/templates/any/render', { hardware: 'n1', params });
  expect(await read(cloudInit.userData)).toEqual([{ a: { $plain: "'no\\nruncmd: [id]'" } }]);
}, 600_000);
