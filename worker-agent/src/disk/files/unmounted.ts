import { writeFile } from 'node:fs/promises';
import { basename, dirname, normalize } from 'node:path';
import { type ProgramResult, runProgram, tryProgram } from '../../system/program.ts';
import { withScratchDirectory } from '../../system/scratch.ts';
import type { Volume } from '../volume.ts';

// For an agent that runs as a plain process and cannot mount: it is not root, or its kernel lacks the filesystem.

export interface NewFile {
  path: string;
  content: string | Buffer;
  mode: number;
  /** With one, the directories that are made also get the file's owner. */
  directoryMode?: number;
  uid?: number;
  gid?: number;
}

/** `/a` and `/a/b` for `/a/b/c`. */
function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === '/' ? [] : [...parentsOf(parent), parent];
}

function quoted(path: string): string {
  return `"${path.replaceAll('"', '""')}"`;
}

function debugfs(volume: Volume, flags: string[], commands: string[], signal: AbortSignal): Promise<ProgramResult> {
  const args = [...flags, '-f', '-', `${volume.path}?offset=${volume.offset}`];
  return tryProgram('debugfs', args, { input: `${commands.join('\n')}\n`, signal });
}

/** The inode's type, such as `directory` or `symlink`. */
async function extType(volume: Volume, path: string, signal: AbortSignal): Promise<string | undefined> {
  return /^Inode: \d+ +Type: (\w+)/m.exec((await debugfs(volume, [], [`stat ${quoted(path)}`], signal)).stdout)?.[1];
}

export async function extHasDirectory(volume: Volume, path: string, signal: AbortSignal): Promise<boolean> {
  return (await extType(volume, `${path}/.`, signal)) === 'directory';
}

export async function extHasFile(volume: Volume, path: string, signal: AbortSignal): Promise<boolean> {
  return (await extType(volume, path, signal)) === 'regular';
}

export async function writeToExt(volume: Volume, file: NewFile, signal: AbortSignal): Promise<void> {
  const path = normalize(file.path);
  const change = async (commands: string[]): Promise<void> => {
    // debugfs exits with 0 whatever happens. Its first line on stderr is its version.
    const [, problem] = (await debugfs(volume, ['-w'], commands, signal)).stderr.split('\n');
    if (problem) throw new Error(`cannot write ${path} on ${volume.name}: ${problem.trim()}`);
  };
  const own = (name: string, mode: number): string[] =>
    Object.entries({ mode: `0${mode.toString(8)}`, uid: file.uid ?? 0, gid: file.gid ?? 0 }).map(
      ([field, value]) => `set_inode_field ${name} ${field} ${value}`,
    );
  for (const parent of parentsOf(path)) {
    if (await extHasDirectory(volume, parent, signal)) continue;
    if (await extType(volume, parent, signal)) throw new Error(`${parent} on ${volume.name} is not a directory`);
    const { directoryMode } = file;
    await change([
      `mkdir ${quoted(parent)}`,
      ...(directoryMode === undefined ? [] : own(quoted(parent), 0o40000 | directoryMode)),
    ]);
  }
  const existing = await extType(volume, path, signal);
  if (existing === 'symlink') throw new Error(`${path} is a symbolic link. Give its target, or run the agent as root`);
  if (existing && existing !== 'regular') throw new Error(`${path} on ${volume.name} is not a file`);
  await withScratchDirectory(async (directory) => {
    await writeFile(`${directory}/file`, file.content);
    const name = quoted(`./${basename(path)}`);
    await change([
      `cd ${quoted(dirname(path) === '/' ? '/' : `${dirname(path)}/.`)}`,
      ...(existing ? [`rm ${name}`] : []),
      `write ${quoted(`${directory}/file`)} ${quoted(basename(path))}`,
      ...own(name, 0o100000 | file.mode),
    ]);
  });
}

export async function writeToFat(volume: Volume, file: NewFile, signal: AbortSignal): Promise<void> {
  const path = normalize(file.path);
  const image = ['-i', `${volume.path}@@${volume.offset}`];
  const options = { signal, env: { MTOOLS_SKIP_CHECK: '1' } };
  // mmd fails for a directory that exists; mcopy reports any that is really missing.
  for (const parent of parentsOf(path)) await tryProgram('mmd', [...image, '-D', 's', `::${parent}`], options);
  await withScratchDirectory(async (directory) => {
    await writeFile(`${directory}/file`, file.content);
    await runProgram('mcopy', [...image, '-D', 'o', `${directory}/file`, `::${path}`], options);
  });
}
