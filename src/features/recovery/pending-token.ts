// A restore changes both the database and admin.token, and may be killed between the two. So the token waits in a file
// with the restore's id, and takes its place only once the database shows that id.

import { randomUUID } from 'node:crypto';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Queryable } from '../../platform/db/database.ts';
import { readSetting } from '../../platform/db/settings.ts';
import { writePrivateFile } from '../../platform/system/private-file.ts';
import { tokenFileOf } from './installation.ts';

const SETTING = 'last-restore';

const pendingFileOf = (dataDir: string): string => join(dataDir, 'restore.pending');

/** Returns the statement that the restore's transaction must end with. */
export async function stageToken(dataDir: string, token: string): Promise<string> {
  const id = randomUUID();
  await writePrivateFile(pendingFileOf(dataDir), JSON.stringify({ id, token }));
  return `insert into public.settings values ('${SETTING}', '"${id}"') on conflict (name) do update set value = excluded.value;`;
}

/** Completes a restore that has committed, and forgets one that has not. None may be running. */
export async function finishRestore(db: Pick<Queryable, 'query'>, dataDir: string): Promise<void> {
  const pending = await readFile(pendingFileOf(dataDir), 'utf8').catch(() => undefined);
  if (pending === undefined) return;
  const { id, token } = JSON.parse(pending) as { id: string; token: string };
  if (token && (await readSetting(db, SETTING)) === id) await writePrivateFile(tokenFileOf(dataDir), token);
  await rm(pendingFileOf(dataDir), { force: true });
}
