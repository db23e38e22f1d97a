import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { type Controller, controller } from '../../platform/controller/controller.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { Log } from '../../platform/system/log.ts';
import { deleteUnusedContents, dropUnfinished } from './contents.ts';
import { COPY_TOPIC } from './copies.ts';
import { giveUpLateCopies, nextCopyImport } from './copy-import.ts';
import type { Import, LiveStatus } from './import.ts';
import type { Library } from './library.ts';
import { guard, outOfReach } from './reach.ts';
import { nextRecordImport } from './record-import.ts';

const PROGRESS_MS = 1000;
/** Of each queue. More than one, so that a slow mirror does not delay the other images. */
const MAX_PARALLEL_IMPORTS = 3;

interface Queue {
  next(tx: Transaction): Promise<Import | undefined>;
  running: Set<Promise<void>>;
}

/**
 * Fetches the images that were applied as records and the copies that jobs wait for, on whichever replica is first, and
 * deletes unused contents.
 */
export class Importer implements Controller {
  readonly name = 'import and prune images';
  readonly everyMs = 10_000;
  readonly topics = ['Image', COPY_TOPIC];
  private readonly queues: Queue[];

  /** `sharesLoopback`: agents can reach this server only from its own host, so its loopback is also theirs. */
  constructor(
    private readonly library: Library,
    private readonly log: Log,
    { sharesLoopback = false } = {},
  ) {
    const reach = guard((address) => outOfReach(address, sharesLoopback));
    this.queues = [
      { next: (tx) => nextCopyImport(tx, library, reach), running: new Set() },
      { next: (tx) => nextRecordImport(tx, library), running: new Set() },
    ];
  }

  /** Another replica, or this one after its restart, takes over what was under way. */
  stop(): Promise<unknown> {
    return Promise.all(this.queues.flatMap(({ running }) => [...running]));
  }

  async run({ signal }: { signal: AbortSignal }): Promise<void> {
    const { db, blobs } = this.library;
    await db.transaction(giveUpLateCopies);
    await deleteUnusedContents(db);
    for (const { next, running } of this.queues) {
      while (running.size < MAX_PARALLEL_IMPORTS && !signal.aborted) {
        const taken = await db.transaction(next);
        if (!taken) break;
        const work: Promise<void> = this.import(taken, signal)
          .catch((error: unknown) => this.log.warn({ error: messageOf(error) }, 'cannot finish an import'))
          .finally(() => running.delete(work));
        running.add(work);
      }
    }
    await blobs.prune();
  }

  private async import(taken: Import, stopping: AbortSignal): Promise<void> {
    const { db } = this.library;
    const unwanted = new AbortController();
    const signal = AbortSignal.any([stopping, unwanted.signal]);
    let live: LiveStatus = {};
    const report = async (): Promise<void> => {
      if (!(await db.transaction((tx) => taken.report(tx, live)))) unwanted.abort();
    };
    const reporter = { name: "store an import's progress", everyMs: PROGRESS_MS, run: report };
    const stopReporting = controller(reporter, this.log);
    try {
      await taken.run({
        signal,
        log(message) {
          live = { ...live, message };
        },
        progress(bytes, totalBytes) {
          live = { progress: { bytes, totalBytes } };
        },
      });
    } catch (error) {
      // The image is not at fault, so the next run starts the import again.
      if (signal.aborted || (error instanceof IngotError && error.code === 'unavailable')) return;
      await db.transaction((tx) => taken.fail(tx, error));
    } finally {
      await stopReporting();
      await dropUnfinished(db, taken.contentId);
    }
  }
}
