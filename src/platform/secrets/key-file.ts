import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { writePrivateFile } from '../system/private-file.ts';

/** By id, oldest first. */
export type Keys = Map<string, Buffer>;

const HEADING = "# Ingot's encryption keys, as ID KEY. The secrets in its database cannot be read without them.";

export const defaultKeyFile = (dataDir: string): string => join(dataDir, 'encryption.key');

const idOf = (key: Buffer): string => createHash('sha256').update(key).digest('hex').slice(0, 12);

export function newKey(): [id: string, key: Buffer] {
  const key = randomBytes(32);
  return [idOf(key), key];
}

export function formatKeys(keys: Keys): string {
  return [HEADING, ...[...keys].map(([id, key]) => `${id} ${key.toString('base64')}`), ''].join('\n');
}

/** A missing file has no keys. */
export function readKeys(path: string): Keys {
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return new Map();
    throw new IngotError('failed', `cannot read the encryption keys: ${messageOf(error)}. Check --key-file`);
  }
  return parseKeys(text, path);
}

/** `path` is for messages. */
export function parseKeys(text: string, path: string): Keys {
  const keys: Keys = new Map();
  for (const [index, line] of text.split('\n').entries()) {
    const [id, encoded = ''] = line.trim().split(/\s+/);
    if (!id || id.startsWith('#')) continue;
    const key = Buffer.from(encoded, 'base64');
    if (key.length !== 32 || idOf(key) !== id)
      throw new IngotError(
        'failed',
        `${path}:${index + 1}: this key is damaged. Copy the file again from another replica or a backup`,
      );
    keys.set(id, key);
  }
  return keys;
}

/** No key is ever removed from a file, because an older dump may need it. */
export async function addKeys(path: string, keys: Keys): Promise<void> {
  const stored = readKeys(path);
  if ([...keys.keys()].every((id) => stored.has(id))) return;
  await writePrivateFile(path, formatKeys(new Map([...stored, ...keys]))).catch((error: unknown) => {
    throw new IngotError('failed', `cannot add a key to ${path}: ${messageOf(error)}. Let the server write there`);
  });
}
