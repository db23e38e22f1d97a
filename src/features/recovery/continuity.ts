import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type pg from 'pg';
import { z } from 'zod';
import type { Database, Transaction } from '../../platform/db/database.ts';
import {
  connectionOf,
  databaseIdentity,
  readSetting,
  sharedSetting,
  writeSetting,
} from '../../platform/db/settings.ts';
import { writePrivateFile } from '../../platform/system/private-file.ts';

const SETTING = 'continuity';
/** Covers the time between two renewals of the mark, and replicas whose clocks differ. */
const DOWNTIME_MARGIN_MS = 60_000;
/** Later than this, a hold would surprise more than it helps. */
const DOWNTIME_KEPT_MS = 86_400_000;

const markSchema = z.object({
  /** The first names the installation, and each restore adds one. */
  epochs: z.array(z.string()),
  /** Rises while any replica runs. */
  count: z.number(),
  /** The cluster, the database and the table that hold this value. */
  place: z.string(),
  /** When it was last renewed, by the clock that also dates agents' credentials. */
  at: z.number().optional(),
  /** The recent times in which, for all that the database knows, no server ran. */
  downtimes: z.array(z.object({ from: z.number(), to: z.number() })).optional(),
});
export type Mark = z.output<typeof markSchema>;

/**
 * A dump lands in new tables, which `place` shows. A snapshot of the files does not, but it takes the count back to
 * before what this replica has `seen`.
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
  // One that ends in the future shows that a clock was wrong.
  return [...downtimes, ...(isStart && isLong ? [{ from: at, to: now }] : [])].filter(
    ({ to }) => to <= now + DOWNTIME_MARGIN_MS && now - to < DOWNTIME_KEPT_MS,
  );
}

/** Has the next server that sees this database take it for a restored one. False if no server has ever used it. */
export async function markRestored(client: pg.Client): Promise<boolean> {
  const db = connectionOf(client);
  const mark = await readSetting<Mark>(db, SETTING);
  if (mark) await writeSetting(db, SETTING, { ...mark, place: '' });
  return mark !== undefined;
}

/** Notices that the database is no longer the one that this server left, however that came about. */
export class Continuity {
  private seen: Mark | undefined;
  private hasAdvanced = false;

  private constructor(
    private readonly db: Database,
    private readonly file: string,
    private readonly onRestore: (tx: Transaction, sign: string) => Promise<void>,
  ) {}

  static async open(db: Database, dataDir: string, onRestore: Continuity['onRestore']): Promise<Continuity> {
    const continuity = new Continuity(db, join(dataDir, 'database.mark'), onRestore);
    continuity.seen = await readFile(continuity.file, 'utf8')
      .then((text) => markSchema.parse(JSON.parse(text)))
      .catch(() => undefined);
    await sharedSetting(db, SETTING, async () => ({
      epochs: [randomUUID()],
      count: 0,
      place: await databaseIdentity(db),
    }));
    return continuity;
  }

  /** Reads only. */
  async isBroken(): Promise<boolean> {
    const { seen } = this;
    const stored = await readSetting<Mark>(this.db, SETTING);
    return stored !== undefined && signOfRestore(stored, await databaseIdentity(this.db), seen) !== undefined;
  }

  /**
   * Whether a credential with this date shows that the database has lost time. Only a server can sign one, so no
   * machine can make this up. It needs no mark in the data directory, which a snapshot may have taken back too.
   */
  isUnaccountedFor(issuedAt: number): boolean {
    return wasDownAt(this.seen, issuedAt);
  }

  /**
   * Raises the count. After a restore exactly one replica runs `onRestore`, and gets the sign of it here. `issuedAt` is
   * the date of a credential that an agent has shown.
   */
  async advance(issuedAt?: number): Promise<string | undefined> {
    const { mark, sign } = await this.db.transaction(async (tx) => {
      const stored = await readSetting<Mark>(tx, SETTING, { lock: true });
      if (!stored) throw new Error('the database is being restored, or has been emptied');
      const { epochs, count } = stored;
      const place = await databaseIdentity(tx);
      const lostTime = issuedAt !== undefined && wasDownAt(stored, issuedAt);
      const sign = lostTime
        ? 'the database went back to an earlier state, as the credential of an agent shows'
        : signOfRestore(stored, place, this.seen);
      if (sign) await this.onRestore(tx, sign);
      const now = Date.now();
      const mark = {
        epochs: sign ? [...epochs, randomUUID()] : epochs,
        count: count + 1,
        place,
        at: Math.max(now, stored.at ?? 0),
        // One restore is acted on once.
        downtimes: sign ? [] : downtimesOf(stored, now, !this.hasAdvanced),
      };
      await writeSetting(tx, SETTING, mark);
      return { mark, sign };
    });
    // After the commit, so that a crash never leaves the file ahead.
    this.seen = mark;
    this.hasAdvanced = true;
    await writePrivateFile(this.file, `${JSON.stringify(mark)}\n`);
    return sign;
  }
}
