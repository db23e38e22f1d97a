import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Database, Queryable, Transaction } from '../db/database.ts';
import { readSetting, sharedSetting, writeSetting } from '../db/settings.ts';
import { writePrivateFile } from '../system/private-file.ts';

const SETTING = 'continuity';

const markSchema = z.object({
  /** The first names the installation, and each restore adds one. */
  epochs: z.array(z.string()),
  /** Rises while any server copy runs. */
  count: z.number(),
  /** The cluster, the database and the table that hold this value. */
  place: z.string(),
});
export type Mark = z.output<typeof markSchema>;

const PLACE = `
  select concat_ws('/', system_identifier, d.oid, 'settings'::regclass::oid) as place
  from pg_control_system(), pg_database d where datname = current_database()`;

const placeOf = async (db: Queryable): Promise<string> => (await db.query<{ place: string }>(PLACE))[0]?.place ?? '';

/**
 * A dump lands in new tables, which `place` shows. A snapshot of the files does not, but it takes the count back to
 * before what this copy has `seen`.
 */
export function signOfRestore(stored: Mark, place: string, seen: Mark | undefined): string | undefined {
  if (stored.place !== place) return 'the database was restored or copied';
  if (!seen || seen.epochs[0] !== stored.epochs[0]) return undefined;
  const epoch = seen.epochs.at(-1) ?? '';
  const wentBack = epoch === stored.epochs.at(-1) ? stored.count < seen.count : !stored.epochs.includes(epoch);
  return wentBack ? 'the database went back to an earlier state' : undefined;
}

/** Notices that the database is no longer the one that this server left, however that came about. */
export class Continuity {
  private seen: Mark | undefined;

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
    await sharedSetting(db, SETTING, async () => ({ epochs: [randomUUID()], count: 0, place: await placeOf(db) }));
    return continuity;
  }

  /** Reads only. */
  async isBroken(): Promise<boolean> {
    const { seen } = this;
    const stored = await readSetting<Mark>(this.db, SETTING);
    return stored !== undefined && signOfRestore(stored, await placeOf(this.db), seen) !== undefined;
  }

  /** Raises the count. After a restore exactly one copy runs `onRestore`, and gets the sign of it here. */
  async advance(): Promise<string | undefined> {
    const { mark, sign } = await this.db.transaction(async (tx) => {
      const [row] = await tx.query<{ value: Mark }>('select value from settings where name = $1 for update', [SETTING]);
      if (!row) throw new Error('the database is being restored, or has been emptied');
      const { epochs, count } = row.value;
      const place = await placeOf(tx);
      const sign = signOfRestore(row.value, place, this.seen);
      if (sign) await this.onRestore(tx, sign);
      const mark = { epochs: sign ? [...epochs, randomUUID()] : epochs, count: count + 1, place };
      await writeSetting(tx, SETTING, mark);
      return { mark, sign };
    });
    // After the commit, so that a crash never leaves the file ahead.
    this.seen = mark;
    await writePrivateFile(this.file, `${JSON.stringify(mark)}\n`);
    return sign;
  }
}
