import { defaultParameters, setDefaultParameters } from '../../features/templates/index.ts';
import { concealPlan, revealPlan, type StoredPlan } from '../../features/workflows/index.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import type { SecretValues } from '../../platform/db/sealing.ts';
import { readSetting, writeSetting } from '../../platform/db/settings.ts';
import { maskSpec } from '../../platform/records/private.ts';

// The second half of the migration 014_private_fields.sql. Until it has run, unencrypted rows can be read as usual.

const SETTING = 'private-fields-encrypted';
const BATCH_ROWS = 200;

const TABLES = [
  { kind: 'Hardware', table: 'hardware', key: 'id' },
  { kind: 'Template', table: 'templates', key: 'id' },
  { kind: 'Template', table: 'template_revisions', key: 'template_id' },
  { kind: 'Claim', table: 'claims', key: 'id' },
  { kind: 'Rollout', table: 'rollouts', key: 'id' },
  { kind: 'Workflow', table: 'workflows', key: 'id' },
];

interface Stored {
  id: string;
  place: string;
  spec: unknown;
  secrets: SecretValues;
  plan: StoredPlan['plan'] | null;
}

/** Returns the last key of the batch, or undefined at the end of the table. */
async function encryptBatch(
  tx: Transaction,
  { kind, table, key }: (typeof TABLES)[number],
  after: string,
): Promise<string | undefined> {
  const hasPlan = table === 'workflows';
  const rows = await tx.query<Stored>(
    `select ${key} as id, ctid as place, spec, secrets, ${hasPlan ? 'plan' : 'null as plan'} from ${table}
     where ${key} = any(array(select distinct ${key} from ${table} where ${key} > $1 order by 1 limit ${BATCH_ROWS}))
     order by ${key} for no key update`,
    [after],
  );
  const changed = rows.flatMap((row) => {
    const { spec, secrets } = maskSpec(kind, row);
    const { plan } = row;
    const stored =
      plan && !('plan' in secrets) ? concealPlan(revealPlan({ plan, secrets }), secrets) : { plan, secrets };
    if (spec === row.spec && 'plan' in stored.secrets === 'plan' in secrets) return [];
    return { place: row.place, spec, plan: stored.plan, secrets: tx.seal(stored.secrets) };
  });
  await tx.query(
    `update ${table} t set spec = r.spec, secrets = r.secrets ${hasPlan ? ', plan = r.plan' : ''}
     from json_to_recordset($1) as r (place tid, spec json, secrets json, plan json) where t.ctid = r.place`,
    [JSON.stringify(changed)],
  );
  return rows.at(-1)?.id;
}

/** Encrypts the user-data and parameters that version 0.1.0 stored unencrypted. It may be interrupted and run again. */
export async function encryptStored(db: Database, signal: AbortSignal): Promise<void> {
  if (await readSetting(db, SETTING)) return;
  await db.transaction(async (tx) => {
    const clear = await tx.query<{ name: string }>(
      "select name from default_parameters where secrets::text = '{}' for update",
    );
    const values = await defaultParameters(tx);
    await setDefaultParameters(tx, Object.fromEntries(clear.map(({ name }) => [name, values[name]])));
  });
  for (const table of TABLES) {
    let after: string | undefined = '00000000-0000-0000-0000-000000000000';
    while (after !== undefined) {
      if (signal.aborted) return;
      const from: string = after;
      after = await db.transaction((tx) => encryptBatch(tx, table, from));
    }
  }
  await writeSetting(db, SETTING, true);
}
