// The recovery keys of encrypted volumes. Agents only write them, only admins read them, and nothing deletes them.

import { z } from 'zod';
import { spellRecoveryKey } from '../../contract/protocol/encryption.ts';
import type { RecoveryKey } from '../../contract/protocol/wire.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import {
  type RecoveryKeys,
  recoveryKeyRequest,
  recoveryKeysSchema,
  type VolumeKey,
} from '../../contract/schema/recovery-key.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { ifReadable } from '../../platform/db/sealing.ts';
import type { Api } from '../../platform/http/api.ts';
import { routes } from '../../platform/http/route.ts';
import { addEvent } from '../../platform/records/events.ts';
import { findRow, isUuid, requireRow } from '../../platform/records/store.ts';
import { type HardwareRule, hardwareKind } from './kind.ts';
import type { HardwareRow } from './store.ts';

interface NewRecoveryKey extends RecoveryKey {
  attemptId: string;
  workflow: string;
}

export async function storeRecoveryKey(
  tx: Transaction,
  machine: Pick<HardwareRow, 'id' | 'name'>,
  { attemptId, workflow, volume, uuid, key }: NewRecoveryKey,
): Promise<void> {
  const secrets = tx.seal({ key: Buffer.from(spellRecoveryKey(key)).toString() });
  await tx.query(
    `insert into recovery_keys (attempt_id, hardware_id, hardware, volume, volume_uuid, workflow, secrets)
     values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing`,
    [attemptId, machine.id, machine.name, volume, uuid, workflow, JSON.stringify(secrets)],
  );
  const message = `stored the recovery key of the volume ${volume}, ${uuid}, from ${workflow}`;
  await addEvent(tx, hardwareKind, machine, 'recovery-key-stored', message);
}

/** A machine that was renamed is then found by the last name that it had. */
export const recoveryKeyRule: HardwareRule = {
  async deleting(tx, { id, name }) {
    await tx.query('update recovery_keys set hardware = $2 where hardware_id = $1', [id, name]);
  },
};

/** Scripts for a restore's transaction, which carry the keys that are newer than the backup over to the restored table. */
export const KEEPING_RECOVERY_KEYS = {
  table: 'recovery_keys',
  migration: '032_recovery_keys.sql',
  before: 'create temporary table kept_keys on commit drop as select row_to_json(k) as kept from recovery_keys k;',
  after: `insert into public.recovery_keys select k.*
    from pg_temp.kept_keys, json_populate_record(null::public.recovery_keys, kept) k on conflict do nothing;`,
};

interface KeyRow extends Omit<VolumeKey, 'key' | 'at'> {
  hardware: string;
  at: Date;
  secrets: { key: string };
}

function rowsWhere(db: Queryable, condition: string, values: unknown[]): Promise<KeyRow[]> {
  return db.query(
    `select coalesce((select name from hardware where id = hardware_id), hardware) as hardware,
       volume, volume_uuid as uuid, workflow, created_at as at, secrets
     from recovery_keys where ${condition} order by created_at desc`,
    values,
  );
}

/** A project gets only the keys that were made since it claimed the machine. */
async function keysInProject(db: Queryable, reference: string): Promise<{ name: string; rows: KeyRow[] }> {
  const { id, name, status } = await requireRow(db, hardwareKind, reference);
  return { name, rows: await rowsWhere(db, 'hardware_id = $1 and created_at >= $2', [id, status.claim?.at]) };
}

/** The site also gets those of deleted records of that name, and can name a volume by its UUID. */
async function keysInSite(db: Queryable, reference: string): Promise<{ name: string; rows: KeyRow[] }> {
  const machine = await findRow(db, hardwareKind, reference);
  const id = machine?.id ?? (isUuid(reference) ? reference : undefined);
  const rows = await rowsWhere(
    db,
    'hardware_id = $1 or volume_uuid = $1 or (hardware = $2 and not exists (select from hardware where id = hardware_id))',
    [id, machine?.name ?? reference],
  );
  return { name: machine?.name ?? rows[0]?.hardware ?? (await requireRow(db, hardwareKind, reference)).name, rows };
}

async function readRecoveryKeys(db: Queryable, reference: string, all = false): Promise<RecoveryKeys> {
  const { name, rows } = await (db.scope.project === undefined ? keysInSite : keysInProject)(db, reference);
  if (rows.length === 0)
    throw new IngotError('not_found', `${name} has no recovery key. Only the action encrypt makes one`);
  const wanted = rows.filter((row) => all || row === rows.find(({ volume }) => volume === row.volume));
  const keys = wanted.map(({ volume, uuid, workflow, at, secrets }) => ({
    ...{ volume, uuid, workflow },
    key: ifReadable(() => secrets.key),
    at: at.toISOString(),
  }));
  return { name, keys, earlier: rows.length - wanted.length };
}

export function recoveryKeyRoute(api: Api): void {
  // A POST, so that it is in the audit log before it is answered, and in no cache.
  routes(api, 'hardware')(
    'POST /hardware/:name/recovery-key',
    "Read the recovery keys of a machine's encrypted volumes",
    {
      role: 'admin',
      inProjects: true,
      params: z.object({
        name: z
          .string()
          .describe(
            "A machine's name, id, MAC or address. For the site, also a deleted machine's name, or a volume's UUID.",
          ),
      }),
      body: recoveryKeyRequest.nullish(),
      response: recoveryKeysSchema,
    },
    ({ db, params, body }, reply) => {
      reply.header('cache-control', 'no-store');
      return readRecoveryKeys(db, params.name, body?.all);
    },
  );
}
