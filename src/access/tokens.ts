import { createHash, randomBytes } from 'node:crypto';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { prepared, type Queryable } from '../db/database.ts';
import { bearerToken } from './machine-credentials.ts';

const FIND = prepared('select name from tokens where sha256 = $1');

const digest = (token: string): Buffer => createHash('sha256').update(token).digest();

/** Makes sure that `admin.token` in the data directory holds a token that the database knows. Returns its path. */
export async function ensureAdminToken(db: Queryable, dataDir: string): Promise<string> {
  const path = join(dataDir, 'admin.token');
  let token = (await readFile(path, 'utf8').catch(() => '')).trim();
  if (!token) {
    token = `ingot_${randomBytes(32).toString('base64url')}`;
    await writeFile(`${path}.new`, `${token}\n`, { mode: 0o600, flush: true });
    await rename(`${path}.new`, path);
  }
  const sha256 = digest(token);
  await db.query('insert into tokens (name, sha256) values ($1, $2) on conflict do nothing', [
    `admin-${sha256.toString('hex', 0, 4)}`,
    sha256,
  ]);
  return path;
}

/** The name of the operator's token in an `Authorization` header. */
export async function authenticate(db: Queryable, authorization: string | undefined): Promise<string | undefined> {
  const token = bearerToken(authorization);
  return token && (await db.query<{ name: string }>(FIND, [digest(token)]))[0]?.name;
}
