// A mark, kept both in the database and in the data directory, shows whether the database has been restored.

import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type pg from 'pg';
import { z } from 'zod';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import {
  connectionOf,
  databaseIdentity,
  readSetting,
  sharedSetting,
  writeSetting,
} from '../../platform/db/settings.ts';
import type { Log } from '../../platform/system/log.ts';
import { writePrivateFile } from '../../platform/system/private-file.ts';
import type { MachineCredentials } from '../agents/index.ts';
import { holdEverything } from './hold.ts';

const SETTING = 'continuity';
const CHECK_EVERY_MS = 1000;
const CHECKS_PER_RENEWAL = 10;
/** Covers the time between two renewals of the mark, and replicas whose clocks differ. */
const DOWNTIME_MARGIN_MS = 60_000;
/** Older downtimes are forgotten: so long after a restore, a hold would surprise more than it helps. */
const DOWNTIME_KEPT_MS = 86_400_000;

const markSchema = z.object({
  /** The first identifies the installation, and each restore adds one. */
  epochs: z.array(z.string()),
  /** Rises while any replica runs. */
  count: z.number(),
  /** The `databaseIdentity` of the database that stored this mark. */
  place: z.string(),
  /** When it was last renewed, by the clock that also dates agents' credentials. */
  at: z.number().optional(),
  /** The recent periods in which, according to the database, no server ran. */
  downtimes: z.array(z.object({ from: z.number(), to: z.number() })).optional(),
});
type Mark = z.output<typeof markSchema>;

/**
 * Why the database must have been restored, if it was. A dump is loaded into new tables, which changes `place`. A file
 * snapshot keeps `place`, but its count is lower than the one that this replica has `seen`.
 */
export function signOfRestore(stored: Mark, place: string, seen: Mark | undefined): string | undefined {
  if (stored.place !== place) return 'the database was restored or copied';
  if (!seen || seen.epochs[0] !== stored.epochs[0]) return undefined;
  const epoch = seen.epochs.at(-1) ?? '';
  const wentBack = epoch === stored.epochs.at(-1) ? stored.count < seen.count : !stored.epochs.includes(epoch);
  return wentBack ? 'the database went back to an earlier state' : undefined;
}

const wasDownAt = (mark: Mark | undefined, time: number): boolean =>
  mark?.downtimes?.some(({ from, to }) => from + DOWNTIME_MARGIN_MS < time && time < to - DOWNTIME_MARGIN_MS) ?? false;

function downtimesOf({ at, downtimes = [] }: Mark, now: number, isStart: boolean): Mark['downtimes'] {
  const isLong = at !== undefined && now - at > 2 * DOWNTIME_MARGIN_MS;
  // A downtime that ends in the future shows that a clock was wrong.
  return [...downtimes, ...(isStart && isLong ? [{ from: at, to: now }] : [])].filter(
    ({ to }) => to <= now + DOWNTIME_MARGIN_MS && now - to < DOWNTIME_KEPT_MS,
  );
}

/** Makes the next server treat this database as restored. Returns false if no server has ever used the database. */
export async function markRestored(client: pg.Client): Promise<boolean> {
  const db = connectionOf(client);
  const mark = await readSetting<Mark>(db, SETTING);
  if (mark) await writeSetting(db, SETTING, { ...mark, place: '' });
  return mark !== undefined;
}

/**
 * Raises the stored count. After a restore, exactly one replica holds everything here and gets the reason.
 * `issuedAt` is the date of a credential that an agent has shown.
 */
async function renewMark(
  tx: Transaction,
  { seen, isStart, issuedAt }: { seen?: Mark; isStart: boolean; issuedAt?: number },
): Promise<{ mark: Mark; reason?: string }> {
  const stored = await readSetting<Mark>(tx, SETTING, { lock: true });
  if (!stored) throw new Error('the database is being restored, or has been emptied');
  const { epochs, count } = stored;
  const place = await databaseIdentity(tx);
  const lostTime = issuedAt !== undefined && wasDownAt(stored, issuedAt);
  const reason = lostTime
    ? 'the database went back to an earlier state, as the credential of an agent shows'
    : signOfRestore(stored, place, seen);
  if (reason) await holdEverything(tx, reason);
  const now = Date.now();
  const mark = {
    epochs: reason ? [...epochs, randomUUID()] : epochs,
    count: count + 1,
    place,
    at: Math.max(now, stored.at ?? 0),
    // Cleared, so that one restore causes only one hold.
    downtimes: reason ? [] : downtimesOf(stored, now, isStart),
  };
  await writeSetting(tx, SETTING, mark);
  return { mark, reason };
}

/** Holds every machine if the database has been restored. Call it before the server listens. */
export async function restoreController(
  db: Database,
  dataDir: string,
  credentials: MachineCredentials,
  log: Log,
): Promise<Controller> {
  const file = join(dataDir, 'database.mark');
  let seen = await readFile(file, 'utf8')
    .then((text) => markSchema.parse(JSON.parse(text)))
    .catch(() => undefined);
  const renew = async ({ isStart = false, issuedAt }: { isStart?: boolean; issuedAt?: number } = {}): Promise<void> => {
    const { mark, reason } = await db.transaction((tx) => renewMark(tx, { seen, isStart, issuedAt }));
    seen = mark;
    if (reason) {
      log.warn(
        `${reason}. Unfinished workflows are cancelled, claims and rollouts are paused, discovery is off, and every machine is held until: ingot hardware resume`,
      );
      db.notifications.publishGap();
    }
    // After the commit, so that a crash never leaves the file ahead of the database.
    await writePrivateFile(file, `${JSON.stringify(mark)}\n`);
  };
  const looksRestored = async (): Promise<boolean> => {
    // Taken before the query, because a concurrent renewal would put `seen` ahead of the mark that is read.
    const before = seen;
    const stored = await readSetting<Mark>(db, SETTING);
    return stored !== undefined && signOfRestore(stored, await databaseIdentity(db), before) !== undefined;
  };

  const place = await databaseIdentity(db);
  await sharedSetting(db, SETTING, async () => ({ epochs: [randomUUID()], count: 0, place }));
  await renew({ isStart: true });
  // A credential from a downtime proves that the database has lost time, because only a server can sign one. This
  // works even if a snapshot has also taken back the mark in the data directory.
  credentials.onSigned = async (issuedAt) => {
    if (wasDownAt(seen, issuedAt)) await renew({ issuedAt });
  };
  let checks = 0;
  const run = async (): Promise<void> => {
    if (++checks % CHECKS_PER_RENEWAL === 0 || (await looksRestored())) await renew();
  };
  return { name: 'check for a restore', everyMs: CHECK_EVERY_MS, run, stop: renew };
}
