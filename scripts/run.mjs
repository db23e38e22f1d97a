// Takes a fresh clone all the way to one of the npm scripts: system packages, npm's packages, the build.
// Plain Node, because it runs before `npm ci`.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import { asRoot, fail, installPackages } from './system-packages.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const ingot = `${root}dist/ingot.js`;
const vitest = [`${root}node_modules/vitest/vitest.mjs`, 'run'];
const lab = ['database', 'server', 'boot-image', 'lab'];

const tasks = {
  start: { packages: process.env.DATABASE_URL ? ['server'] : ['database', 'server'], command: [ingot, 'server'] },
  demo: { packages: lab, command: [ingot, 'demo'], needsRoot: true },
  test: { packages: ['database', 'server', 'image-build', 'test'], command: [...vitest, '--project', 'unit'] },
  'test:slow': { packages: ['database', 'server', 'boot-image', 'test'], command: [...vitest, '--project', 'slow'] },
  'test:web': { packages: ['database', 'server', 'browser'], command: [...vitest, '--project', 'web'] },
  'test:interop': {
    packages: ['database', 'server', 'boot-image', 'test', 'browser'],
    command: [...vitest, '--project', 'interop'],
  },
  'test:vm': { packages: lab, command: [...vitest, '--project', 'vm'], needsRoot: true },
  'test:vm:all': {
    packages: [...lab, 'lab-extended', 'image-build', 'test'],
    command: [...vitest, '--project', 'vm*'],
    needsRoot: true,
  },
};

function checkNodeVersion() {
  const oldest = JSON.parse(readFileSync(`${root}package.json`, 'utf8')).engines.node.replace('>=', '');
  if (process.versions.node.localeCompare(oldest, 'en', { numeric: true }) < 0) {
    fail(`Ingot needs Node ${oldest} or later, and this is ${process.versions.node}.`);
  }
}

function dependenciesAreCurrent() {
  const read = (file) => (existsSync(root + file) ? JSON.parse(readFileSync(root + file, 'utf8')).packages : {});
  const installed = read('node_modules/.package-lock.json');
  return Object.entries(read('package-lock.json')).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

function prepare(program, args) {
  const { status } = spawnSync(program, args, { cwd: root, stdio: ['inherit', 2, 2] });
  if (status !== 0) fail(`\`${[program, ...args].join(' ')}\` failed.`);
}

/** sudo clears the environment, and leaves what the tests write in this clone to root unless it is handed back. */
function throughSudo(command) {
  const kept = Object.entries(process.env).filter(([name]) => /^(PATH$|INGOT_|(https?|no)_proxy$)/.test(name));
  const handBack = `chown -Rf --from=0 ${process.getuid()}:${process.getgid()} dist node_modules`;
  const script = `trap : INT; "$@"; status=$?; ${handBack}; exit $status`;
  const environment = kept.map((entry) => entry.join('='));
  return asRoot(['env', ...environment, 'sh', '-c', script, 'sh', ...command], "make the lab's private network");
}

function runToEnd([program, ...args]) {
  const child = spawn(program, args, { cwd: root, stdio: 'inherit' });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => child.kill(signal));
  child.on('exit', (status, signal) => process.exit(status ?? 128 + constants.signals[signal]));
}

const [name, ...extra] = process.argv.slice(2);
const { packages, command, needsRoot } = tasks[name] ?? fail(`Usage: run.mjs ${Object.keys(tasks).join('|')}`);
checkNodeVersion();
installPackages(packages);
if (!dependenciesAreCurrent()) prepare('npm', ['ci', '--include=dev', '--no-audit', '--no-fund']);
// The tests build for themselves.
if (command[0] === ingot) prepare(process.execPath, ['scripts/build.mjs']);

const full = [process.execPath, ...command, ...extra];
if (needsRoot && process.getuid() !== 0) {
  runToEnd(throughSudo(full));
} else if (command[0] === ingot) {
  // In this very process, so that each signal reaches it once.
  process.argv = full;
  await import(ingot);
} else {
  runToEnd(full);
}
