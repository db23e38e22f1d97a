import { hostname } from 'node:os';
import { mapValues } from '../../contract/schema/collections.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { KeyStatus, RotateRequest } from '../../contract/schema/secret.ts';
import type { Controller } from '../controller/controller.ts';
import type { Database, Queryable, Transaction } from '../db/database.ts';
import { isSealed, SEALED, type SecretValues } from '../db/sealing.ts';
import { readSetting, writeSetting } from '../db/settings.ts';
import type { Log } from '../system/log.ts';
import { addKeys, newKey } from './key-file.ts';
import { KEY_SETTING, type Keyring, type KeySetting } from './keyring.ts';

/** The topic of notifications that the current key has changed. */
const KEY_TOPIC = 'key';

const BATCH_SIZE = 500;

async function tablesWithSecrets(db: Queryable): Promise<string[]> {
  const rows = await db.query<{ name: string }>(
    "select attrelid::regclass::text as name from pg_attribute where atttypid = 'sealed_secrets'::regtype",
  );
  return rows.map(({ name }) => name);
}

export async function keyStatus(db: Queryable, keyring: Keyring): Promise<KeyStatus> {
  await keyring.refresh();
  const all = (await tablesWithSecrets(db)).map((table) => `select secrets from ${table}`).join(' union all ');
  const used = await db.query<{ id: string; values: number }>(
    `select split_part(value, ':', 2) as id, count(*)::int as values from (${all}) r, json_each_text(r.secrets)
     where starts_with(value, $1) group by 1`,
    [SEALED],
  );
  const { current, prepared } = keyring.setting;
  const ids = new Set([...keyring.ids, ...used.map(({ id }) => id), current, ...(prepared ? [prepared] : [])]);
  return {
    file: keyring.file,
    items: [...ids].map((id) => ({
      id,
      state: id === current ? 'current' : id === prepared ? 'prepared' : 'old',
      held: keyring.has(id),
      values: used.find((each) => each.id === id)?.values ?? 0,
    })),
  };
}

/** A few rows at a time, so that nothing waits long. If it is interrupted, both keys still work. */
async function reencrypt(db: Database, keyring: Keyring, table: string): Promise<void> {
  const old = keyring.ids.filter((id) => id !== keyring.setting.current).map((id) => `%"${SEALED}${id}:%`);
  const renew = (value: unknown): unknown =>
    isSealed(value) && keyring.has(value.split(':')[1] ?? '') ? keyring.encrypt(keyring.decrypt(value)) : value;
  const renewBatch = async (tx: Queryable): Promise<boolean> => {
    // Not every such table has an id. The ctid of a locked row does not change.
    const rows = await tx.query<{ place: string; stored: SecretValues }>(
      `select ctid as place, secrets as stored from ${table} where secrets::text like any($1) limit ${BATCH_SIZE} for no key update`,
      [old],
    );
    const renewed = rows.map(({ place, stored }) => ({ place, secrets: mapValues(stored, renew) }));
    await tx.query(
      `update ${table} t set secrets = r.secrets from json_to_recordset($1) as r (place tid, secrets json) where t.ctid = r.place`,
      [JSON.stringify(renewed)],
    );
    return rows.length > 0;
  };
  while (await db.transaction(renewBatch));
}

/** Deletes the values that the server made itself and that none of these keys can decrypt, so that it makes new ones. */
export type OnKeyLost = (tx: Transaction, keyIds: string[]) => Promise<void>;

/** The key is on disk before the database names it. */
export async function rotateKey(
  db: Database,
  keyring: Keyring,
  { prepare, lost }: RotateRequest,
  onLost: OnKeyLost,
): Promise<KeyStatus> {
  await db.transaction(async (tx) => {
    await readSetting(tx, KEY_SETTING, { lock: true });
    await keyring.refresh();
    const { problem, setting } = keyring;
    if (problem && !lost) throw new IngotError('conflict', problem);
    if (lost && !problem)
      throw new IngotError('conflict', 'this replica has the key, so it is not lost. Leave out --lost');
    let next = setting.prepared;
    if (next && !keyring.has(next) && !lost && !prepare)
      throw new IngotError(
        'conflict',
        `this replica lacks the prepared key ${next}. Copy ${setting.file} from ${setting.host} to ${keyring.file}`,
      );
    if (!next || !keyring.has(next)) {
      const made = newKey();
      await addKeys(keyring.file, new Map([made]));
      next = made[0];
    }
    if (lost) await onLost(tx, keyring.ids);
    const ids = prepare ? { current: setting.current, prepared: next } : { current: next };
    await writeSetting(tx, KEY_SETTING, { ...ids, host: hostname(), file: keyring.file } satisfies KeySetting);
    tx.notify(KEY_TOPIC, next);
  });
  await keyring.refresh();
  // Twice, for what was being written under the old key during the first pass.
  const tables = prepare ? [] : await tablesWithSecrets(db);
  for (const table of [...tables, ...tables]) await reencrypt(db, keyring, table);
  return keyStatus(db, keyring);
}

/** Keeps the keyring current, and logs when the key goes missing or comes back. */
export function keyController(keyring: Keyring, log: Log): Controller {
  let reported: string | undefined;
  const run = async (): Promise<void> => {
    await keyring.refresh();
    const { problem } = keyring;
    if (problem !== reported) log[problem ? 'warn' : 'info'](problem ?? 'this replica has the encryption key');
    reported = problem;
  };
  return { name: 'check the encryption key', everyMs: 5000, topics: [KEY_TOPIC], run };
}
