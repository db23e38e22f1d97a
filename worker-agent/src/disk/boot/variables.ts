import { constants } from 'node:fs';
import { access, readFile, rm, statfs, writeFile } from 'node:fs/promises';
import { runProgram } from '../../system/program.ts';

const DIRECTORY = '/sys/firmware/efi/efivars';
const EFIVARFS_MAGIC = 0xde5e81e4;
/** Each file starts with the variable's attributes. These keep it over a restart, for loaders and Linux to read. */
const ATTRIBUTES = Buffer.of(7, 0, 0, 0);

/** U-Boot does not let a running system change them. */
export async function canSetVariables(): Promise<boolean> {
  try {
    await access(DIRECTORY, constants.W_OK);
    return (await statfs(DIRECTORY)).type === EFIVARFS_MAGIC;
  } catch {
    return false;
  }
}

/** A UEFI variable's value. Its `id` is its name, a hyphen and its vendor's GUID. */
export async function readVariable(id: string): Promise<Buffer | undefined> {
  return (await readFile(`${DIRECTORY}/${id}`).catch(() => undefined))?.subarray(ATTRIBUTES.length);
}

/** With no `text` it is removed. */
export async function setVariable(id: string, text: string | undefined): Promise<void> {
  const path = `${DIRECTORY}/${id}`;
  const old = (await readVariable(id))?.toString();
  if (old === text) return;
  if (old !== undefined) {
    // Linux makes every variable that it does not know immutable.
    await runProgram('chattr', ['-i', path]);
    await rm(path);
  }
  if (text !== undefined) await writeFile(path, Buffer.concat([ATTRIBUTES, Buffer.from(text)]));
}
