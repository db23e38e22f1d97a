import { statSync } from 'node:fs';
import { chmod, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { formatKeys, type Keys, parseKeys } from '../../platform/secrets/key-file.ts';
import { flush } from '../../platform/system/private-file.ts';
import { type Started, tar } from './programs.ts';

export const MEMBERS = {
  manifest: 'manifest.json',
  keys: 'encryption.key',
  token: 'admin.token',
  dump: 'database.dump',
};

const manifestSchema = z.object({ version: z.string(), createdAt: z.string(), migrations: z.array(z.string()) });
export type Manifest = z.output<typeof manifestSchema>;

/** What a backup holds besides the dump. */
interface Contents {
  manifest: Manifest;
  keys: Keys;
  /** Empty if the data directory had none. */
  token: string;
}

/** Packs the dump in `scratch` with the rest, and returns the path of the file, which is there too. */
export async function writeArchive(scratch: string, { manifest, keys, token }: Contents): Promise<string> {
  const write = (name: string, content: string) => writeFile(join(scratch, name), content, { mode: 0o600 });
  await write(MEMBERS.keys, formatKeys(keys));
  await write(MEMBERS.token, token);
  await write(MEMBERS.manifest, `${JSON.stringify(manifest, null, 2)}\n`);
  const draft = join(scratch, 'unfinished');
  await tar('--create', '--file', draft, '--directory', scratch, ...Object.values(MEMBERS)).ended;
  await chmod(draft, 0o600);
  await flush(draft);
  return draft;
}

/** It unpacks nothing, so it needs no room, and a kill leaves no file behind. */
export async function readArchive(file: string): Promise<Contents & { openDump(): Started }> {
  const stamp = (): number | undefined => statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  const first = stamp();
  if (first === undefined) throw new IngotError('invalid', `cannot read ${file}: there is no such file`);
  if (!statSync(file).isFile())
    throw new IngotError('invalid', `${file} is not an ordinary file. Save the backup as one, and restore that`);
  const open = (name: string): Started => {
    if (stamp() !== first) throw new IngotError('conflict', `${file} has just changed, and nothing was restored`);
    return tar('--extract', '--to-stdout', '--file', file, name);
  };
  const read = async (name: string): Promise<string> => {
    const { output, ended } = open(name);
    return (await Promise.all([text(output), ended]))[0];
  };
  try {
    await tar('--list', '--file', file, ...Object.values(MEMBERS)).ended;
    return {
      manifest: manifestSchema.parse(JSON.parse(await read(MEMBERS.manifest))),
      keys: parseKeys(await read(MEMBERS.keys), MEMBERS.keys),
      token: await read(MEMBERS.token),
      openDump: () => open(MEMBERS.dump),
    };
  } catch (error) {
    throw new IngotError(
      'invalid',
      `${file} is not a whole file from "ingot backup", and nothing was changed: ${messageOf(error).split('\n')[0]}`,
    );
  }
}
