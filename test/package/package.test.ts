// Installs what is committed, outside the checkout, as a user would. It needs npm's registry.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { packagePath, version } from '../../src/platform/system/package.ts';
import { launch } from '../support/processes.ts';
import { hardware, template } from '../support/records.ts';

const directory = mkdtempSync(join(tmpdir(), 'ingot-package-'));
afterAll(() => rmSync(directory, { recursive: true }));

const run = async (cwd: string, program: string, args: string[], env = {}) =>
  (await promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env } })).stdout;
const gitUrl = `git+file://${packagePath()}`;

const SCRIPT = `
import { Client, hardware, workflows } from 'ingot';
const client = new Client(process.env.INGOT_URL as string, process.env.INGOT_TOKEN);
const { status } = await client.get(hardware, 'node');
// @ts-expect-error
status.phase === 'no such phase';
console.log(status.phase, (await client.list(workflows)).items[0]?.status.state);
`;
const COMPLETE = `source <(ingot completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ingot; echo "\${COMPREPLY[*]}"`;

beforeAll(async () => {
  await run(directory, 'git', ['clone', '--quiet', packagePath(), 'clone']);
  await run(join(directory, 'clone'), 'npm', ['pack', '--prefer-offline']);
});

it.each([
  ['tarball', join(directory, 'clone', `ingot-${version}.tgz`)],
  ['git', gitUrl],
])('provisions a machine when installed from a %s source', async (name, source) => {
  const project = join(directory, name);
  const file = (path: string) => join(project, path);
  mkdirSync(project);
  writeFileSync(file('package.json'), '{"type": "module"}');
  await run(project, 'npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', source]);
  const program = file('node_modules/.bin/ingot');
  expect(existsSync(file('node_modules/ingot/deploy/ingot.service'))).toBe(true);

  const ports = ['api', 'agent', 'boot'].flatMap((each) => [`--${each}-addr`, '127.0.0.1:0']);
  const server = launch(program, ['server', '--data-dir', file('data'), ...ports], {
    env: { XDG_STATE_HOME: project },
  });
  onTestFinished(() => server.kill());
  const [, INGOT_URL] = await server.said(/API +(\S+)/);
  expect(await (await fetch(INGOT_URL)).text()).toContain('./assets/index-');
  const env = { INGOT_URL, INGOT_TOKEN: readFileSync(file('data/admin.token'), 'utf8').trim(), INGOT_CONTEXT: '' };
  const ingot = (...args: string[]) => run(project, program, args, env);

  const image = randomBytes(1 << 20)
    .fill(0, 0, 510)
    .fill(Buffer.from([0x55, 0xaa]), 510, 512);
  writeFileSync(file('os.raw'), image);
  writeFileSync(file('disk.img'), Buffer.alloc(4 << 20));
  const install = template('install', [
    { name: 'write', uses: 'write-image', with: { image: 'os' } },
    { name: 'restart', uses: 'reboot' },
  ]);
  writeFileSync(file('site.json'), JSON.stringify([hardware('node'), install]));
  await ingot('image', 'add', 'os', 'os.raw');
  await ingot('apply', '-f', 'site.json');
  await ingot('workflow', 'create', '-t', 'install', '-r', 'node', '--name', 'first');
  const agent = launch(file('node_modules/.bin/ingot-agent'), ['--disk', `/dev/sda=${file('disk.img')}`], {
    env: JSON.parse(await ingot('hardware', 'agent-env', 'node', '-o', 'json')),
  });
  onTestFinished(() => agent.kill());
  await ingot('workflow', 'wait', 'first', '--timeout', '5m');
  expect(readFileSync(file('disk.img')).subarray(0, image.length).equals(image)).toBe(true);

  writeFileSync(file('script.ts'), SCRIPT);
  const types = ['--typeRoots', packagePath('node_modules/@types'), '--types', 'node', '--skipLibCheck'];
  await run(project, packagePath('node_modules/.bin/tsc'), ['--strict', '--module', 'nodenext', ...types, 'script.ts']);
  expect(await run(project, process.execPath, ['script.js'], env)).toBe('in-use success\n');

  const PATH = `${file('node_modules/.bin')}:${process.env.PATH}`;
  const completed = (line: string) =>
    run(project, 'bash', ['-c', COMPLETE, 'bash', ...line.split(' ')], { ...env, PATH });
  expect(await completed('ingot hardw')).toBe('hardware\n');
  expect(await completed('ingot hardware get n')).toBe('node\n');
  expect(await completed('ingot workflow create -t ins')).toBe('install\n');
  expect(await completed('ingot token create x --role o')).toBe('operator\n');
});

it('names the flag that a global install from git needs', async () => {
  const flags = ['--global', '--prefix', join(directory, 'global'), '--no-audit', '--prefer-offline'];
  await expect(run(directory, 'npm', ['install', ...flags, gitUrl])).rejects.toThrow('again with --install-links');
});
