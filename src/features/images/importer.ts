import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { Hints } from '../../platform/records/watch.ts';
import { hasKey } from '../../platform/secrets/has-key.ts';
import { every } from '../../platform/system/every.ts';
import type { Log } from '../../platform/system/log.ts';
import { collectContents, dropUnfinished, startContent } from './contents.ts';
import type { ImageRow, ImportStatus } from './kind.ts';
import { announce, type Library } from './library.ts';

const SWEEP_MS = 10_000;
const PROGRESS_MS = 1000;
/** More than one, so that a slow mirror does not hold up the rest. */
const MAX_PARALLEL_IMPORTS = 3;

/** Fetches the images that were applied as records, on whichever replica gets to them, and clears away the unused. */
export class Importer {
  private readonly stopping = new AbortController();
  private readonly running = new Set<Promise<void>>();
  private loop?: Promise<void>;

  constructor(
    private readonly library: Library,
    private readonly log: Log,
  ) {}

  start(): void {
    this.loop = this.run();
  }

  /** Another replica, or this one after its restart, takes over what was under way. */
  async stop(): Promise<void> {
    this.stopping.abort();
    await this.loop;
    await Promise.all(this.running);
  }

  private readonly complain = (error: unknown): void =>
    this.log.warn({ error: messageOf(error) }, 'cannot look after the image library');

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const hints = new Hints(this.library.db, ['Image'], signal);
    while (!signal.aborted) {
      hints.gap = false;
      await this.sweep().catch(this.complain);
      await hints.take(SWEEP_MS);
    }
    hints.close();
  }

  private async sweep(): Promise<void> {
    const { db, blobs } = this.library;
    await collectContents(db);
    while (this.running.size < MAX_PARALLEL_IMPORTS && !this.stopping.signal.aborted) {
      const claim = await db.transaction((tx) => this.claim(tx));
      if (!claim) break;
      const work: Promise<void> = this.import(claim.row, claim.contentId)
        .catch(this.complain)
        .finally(() => this.running.delete(work));
      this.running.add(work);
    }
    await blobs.prune();
  }

  private async claim(tx: Transaction): Promise<{ row: ImageRow; contentId: string } | undefined> {
    // A replica without the key cannot read a URL's password, and leaves that image to another.
    const [row] = await tx.query<ImageRow>(
      `select ${ROW_COLUMNS} from images where status->>'state' = 'importing' and import_id is null
       and ($1 or secrets::text not like '%"sealed:%') order by updated_at limit 1 for no key update skip locked`,
      [hasKey(this.library.db)],
    );
    if (!row) return undefined;
    const contentId = await startContent(tx, row.spec);
    await tx.query('update images set import_id = $2 where id = $1', [row.id, contentId]);
    return { row, contentId };
  }

  private async import(row: ImageRow, contentId: string): Promise<void> {
    const { db } = this.library;
    const { id, name } = row;
    const unwanted = new AbortController();
    const signal = AbortSignal.any([this.stopping.signal, unwanted.signal]);
    const setStatus = async (tx: Transaction, status: ImportStatus, content?: string): Promise<boolean> => {
      const rows = await tx.query(
        `update images set status = $3, content_id = coalesce($4, content_id)
         where id = $1 and import_id = $2 and status->>'state' = 'importing' returning id`,
        [id, contentId, JSON.stringify(status), content],
      );
      tx.changed('Image', id);
      return rows.length > 0;
    };

    let live: ImportStatus = { state: 'importing' };
    const report = async (): Promise<void> => {
      if (!(await db.transaction((tx) => setStatus(tx, live)))) unwanted.abort();
    };
    const stopReporting = every(PROGRESS_MS, report, this.complain);
    const context = {
      signal,
      log(message: string): void {
        live = { ...live, message };
      },
      progress(bytes: number, totalBytes?: number): void {
        live = { state: 'importing', progress: { bytes, totalBytes } };
      },
    };
    try {
      await this.library.fill(contentId, row, context, async (tx, { digest }) => {
        if (await setStatus(tx, { state: 'ready' }, contentId))
          await announce(tx, id, name, 'imported', `imported ${digest}`);
      });
    } catch (error) {
      // It is not the image's fault, and the next sweep starts it again.
      if (signal.aborted || (error instanceof IngotError && error.code === 'unavailable')) return;
      await db.transaction(async (tx) => {
        if (await setStatus(tx, { state: 'failed', message: messageOf(error) }))
          await announce(tx, id, name, 'failed', messageOf(error));
      });
    } finally {
      await stopReporting();
      await dropUnfinished(db, contentId);
    }
  }
}
