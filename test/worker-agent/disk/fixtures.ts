import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished, test, vi } from 'vitest';
import type { MachineContext } from '../../../src/contract/protocol/machine.ts';
import type { Erasure } from '../../../src/contract/protocol/wire.ts';
import { actions } from '../../../worker-agent/src/actions/index.ts';
import type { ActionContext } from '../../../worker-agent/src/context.ts';
import { mappedDisks } from '../../../worker-agent/src/disk/mapped-disks.ts';
import { SYSTEM_PATH } from '../../../worker-agent/src/system/program.ts';

export const MiB = 2 ** 20;
const isRoot = process.getuid?.() === 0;

/** A test that needs loop devices or mounts. */
export function rootTest(name: string, body: () => Promise<void>) {
  test(name, async ({ skip }) => {
    if (!isRoot) {
      console.warn(`SKIPPED, because it needs root: ${name}`);
      skip();
    }
    await body();
  });
}

/** Makes the agent take the paths that need no mount, until the test ends. */
export function withoutRoot() {
  const spy = vi.spyOn(process, 'getuid').mockReturnValue(1000);
  onTestFinished(() => spy.mockRestore());
}

export function tool(program: string, args: (string | number)[], input?: string) {
  const env = { PATH: `${process.env.PATH}:${SYSTEM_PATH}`, MTOOLS_SKIP_CHECK: '1', LC_ALL: 'C.UTF-8' };
  return execFileSync(program, args.map(String), { input, env, encoding: 'utf8', stdio: 'pipe' });
}

export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'ingot-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** A directory of files. Those under bin/ and lib/ are executable. */
export function tree(files: Record<string, string | Buffer>) {
  const root = scratch();
  chmodSync(root, 0o755);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode: /(bin|lib\w*)\//.test(path) ? 0o755 : 0o644 });
  }
  return root;
}

/** The smallest system that has a shell. */
export function busyboxTree(files: Record<string, string> = {}) {
  const busybox = tool('sh', ['-c', 'command -v busybox']).trim();
  const libraries = tool('sh', ['-c', 'ldd "$0" || true', busybox]).match(/\/\S+/g) ?? [];
  const copies = libraries.map((library) => [library, readFileSync(library)]);
  const root = tree({ 'bin/busybox': readFileSync(busybox), ...Object.fromEntries(copies), ...files });
  for (const applet of ['sh', 'cat', 'ls', 'sleep', 'setsid', 'id'])
    tool('ln', ['-s', 'busybox', `${root}/bin/${applet}`]);
  return root;
}

/** A sparse file, partitioned by an sfdisk script if one is given. */
export function diskFile(mebibytes: number, script?: string) {
  const path = join(scratch(), 'disk');
  writeFileSync(path, '');
  truncateSync(path, mebibytes * MiB);
  if (script) tool('sfdisk', ['-q', '--no-tell-kernel', path], script);
  return path;
}

export function loopDevice(file: string, ...options: string[]) {
  const device = tool('losetup', ['--find', '--show', ...options, file]).trim();
  onTestFinished(() => void tool('losetup', ['--detach', device]));
  return device;
}

export function mounted(...args: string[]) {
  const directory = scratch();
  tool('mount', [...args, directory]);
  onTestFinished(() => void tool('umount', [directory]));
  return directory;
}

export interface ReadPartition {
  number: number;
  offset: number;
  bytes: number;
  type: string;
  name?: string;
  uuid?: string;
  bootable?: boolean;
}

export function partitionsOf(path: string): ReadPartition[] {
  const { partitions = [], sectorsize } = JSON.parse(tool('sfdisk', ['--json', path])).partitiontable;
  return partitions.map((entry) => ({
    ...entry,
    number: Number(/\d+$/.exec(entry.node)?.[0]),
    offset: entry.start * sectorsize,
    bytes: entry.size * sectorsize,
  }));
}

export function partitionOf(path: string, number: number) {
  const found = partitionsOf(path).find((partition) => partition.number === number);
  if (!found) throw new Error(`${path} has no partition ${number}`);
  return found;
}

export function makeExt4(path: string, number: number, contents: string, ...options: string[]) {
  const { offset, bytes } = partitionOf(path, number);
  tool('mke2fs', ['-qF', '-t', 'ext4', '-d', contents, '-E', `offset=${offset}`, ...options, path, `${bytes / 1024}k`]);
}

export function debugfs(path: string, number: number, request: string) {
  return tool('debugfs', ['-R', request, `${path}?offset=${partitionOf(path, number).offset}`]);
}

export function fatFile(path: string, number: number, name: string) {
  return tool('mtype', ['-i', `${path}@@${partitionOf(path, number).offset}`, `::${name}`]);
}

/** A partition as a file of its own, for the checkers that take no offset. */
export function extracted(path: string, number: number) {
  const { offset, bytes } = partitionOf(path, number);
  const copy = join(scratch(), 'partition');
  const range = [`skip=${offset}`, `count=${bytes}`, 'iflag=skip_bytes,count_bytes'];
  tool('dd', [`if=${path}`, `of=${copy}`, 'bs=1M', 'conv=sparse', ...range]);
  return copy;
}

export function digest(path: string) {
  return createHash('sha1').update(readFileSync(path)).digest('hex');
}

/** Runs actions as an agent with these `--disk` mappings would. A bare path is /dev/sda. */
export function agentWith(mappings: string | string[], machine: Partial<MachineContext> = {}) {
  const stop = new AbortController();
  const seen = { output: '', wrote: false, erasures: [] as Erasure[] };
  const context: ActionContext = {
    host: { inBootImage: false, disks: mappedDisks(Array.isArray(mappings) ? mappings : [`/dev/sda=${mappings}`]) },
    machine: { name: 'node-01', disks: [], pins: [], hasBmc: false, ...machine },
    signal: stop.signal,
    log: (line) => context.write(Buffer.from(`${line}\n`)),
    write: (data) => {
      seen.output += data;
    },
    progress: () => undefined,
    willWrite: () => {
      seen.wrote = true;
    },
    pin: (pin) => context.machine.pins.push(pin),
    erased: (erasure) => seen.erasures.push(erasure),
  };
  async function run(uses: string, input: object = {}) {
    const action = actions.get(uses);
    if (!action) throw new Error(`no action ${uses}`);
    // Twice, as the server and then the agent do.
    const { input: schema } = action.definition;
    return action.run(schema.parse(JSON.parse(JSON.stringify(schema.parse(input)))), context);
  }
  return { run, context, seen, stop };
}
