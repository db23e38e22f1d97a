import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { type Controller, controller } from '../../platform/controller/controller.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { addEvent } from '../../platform/records/events.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import type { Log } from '../../platform/system/log.ts';
import { deleteUnusedContents, dropUnfinished, startContent } from './contents.ts';
import { type ImageRow, type ImportStatus, imageKind } from './kind.ts';
import type { Library } from './library.ts';

const PROGRESS_MS = 1000;
/** More than one, so that a slow mirror does not delay the other images. */
const MAX_PARALLEL_IMPORTS = 3;

/** Fetches the images that were applied as records, on whichever replica is first, and deletes unused contents. */
export class Importer implements Controller {
  readonly name = 'import and prune images';
  readonly everyMs = 10_000;
  readonly topics = ['Image'];
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly library: Library,
    private readonly log: Log,
  ) {}

  /** Another replica, or this one after its restart, takes over what was under way. */
  stop(): Promise<unknown> {
    return Promise.all(this.running);
  }

  async run({ signal }: { signal: AbortSignal }): Promise<void> {
    const { db, blobs } = this.library;
    await deleteUnusedContents(db);
    while (this.running.size < MAX_PARALLEL_IMPORTS && !signal.aborted) {
      const claim = await db.transaction((tx) => this.claim(tx));
      if (!claim) break;
      const work: Promise<void> = this.import(claim.row, claim.contentId, signal)
        .catch((error: unknown) => this.log.warn({ error: messageOf(error) }, 'cannot finish an import'))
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

  private async import(row: ImageRow, contentId: string, stopping: AbortSignal): Promise<void> {
    const { db } = this.library;
    const { id } = row;
    const unwanted = new AbortController();
    const signal = AbortSignal.any([stopping, unwanted.signal]);
    const setStatus = async (tx: Transaction, status: ImportStatus, content?: string): Promise<boolean> => {
      const rows = await tx.query(
        `update images set status = $3, content_id = coalesce($4, content_id)
         where id = $1 and import_id = $2 and status->>'state' = 'importing' returning id`,
        [id, contentId, JSON.stringify(status), content],
      );
      tx.notify('Image', id);
      return rows.length > 0;
    };

    let live: ImportStatus = { state: 'importing' };
    const report = async (): Promise<void> => {
      if (!(await db.transaction((tx) => setStatus(tx, live)))) unwanted.abort();
    };
    const reporter = { name: "store an import's progress", everyMs: PROGRESS_MS, run: report };
    const stopReporting = controller(reporter, this.log);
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
          await addEvent(tx, imageKind, row, 'imported', `imported ${digest}`);
      });
    } catch (error) {
      // The image is not at fault, so the next run starts the import again.
      if (signal.aborted || (error instanceof IngotError && error.code === 'unavailable')) return;
      await db.transaction(async (tx) => {
        if (await setStatus(tx, { state: 'failed', message: messageOf(error) }))
          await addEvent(tx, imageKind, row, 'failed', messageOf(error));
      });
    } finally {
      await stopReporting();
      await dropUnfinished(db, contentId);
    }
  }
}
