import { randomUUID } from 'node:crypto';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Image, ImageSpec, ImageSummary } from '../../contract/schema/image.ts';
import type { DecodeContext, ImageFile } from '../../imaging/decode.ts';
import { controller } from '../../platform/controller/controller.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { findRow, getRecord, isSame, requireRow } from '../../platform/records/store.ts';
import { writeRow } from '../../platform/records/write.ts';
import type { Blobs } from './blobs.ts';
import { dropUnfinished, fillContent, finishContent, renewLease, startContent } from './contents.ts';
import { type ImageRow, imageKind } from './kind.ts';
import { hidePasswords, type StoredSpec, withPasswords } from './source.ts';

const RENEWAL_MS = 5000;

export type ImportWork = (context: DecodeContext) => Promise<Image>;

interface AddRequest {
  name: string;
  spec: ImageSpec;
  /** Whether to replace the content of an image of that name. */
  replace?: boolean;
  upload?: ImageFile['open'];
}

const isSameSource = (a: StoredSpec, b: StoredSpec): boolean => isSame([a.spec, a.secrets], [b.spec, b.secrets]);

/** Imports that a caller waits for. The record changes only once the content is whole, so a failure changes nothing. */
export class Library {
  constructor(
    readonly db: Database,
    readonly blobs: Blobs,
  ) {}

  /** Refuses what it can at once, and returns the work. Adding the same source again fetches nothing. */
  async add({ name, spec, replace, upload }: AddRequest): Promise<ImportWork> {
    const existing = await findRow(this.db, imageKind, name);
    const stored = hidePasswords(spec, existing);
    if (existing?.status.state === 'ready' && !replace) {
      if (upload || !isSameSource(existing, stored))
        throw new IngotError('conflict', `image "${name}" exists already. Choose another name, or give --replace`);
      return (context) => {
        context.log(`It is there already. To fetch it again: ingot image refresh ${name}`);
        return getRecord(this.db, imageKind, existing.id);
      };
    }
    return (context) => this.import(existing?.name ?? name, stored, existing, context, upload);
  }

  async refresh(reference: string): Promise<ImportWork> {
    const row = await requireRow(this.db, imageKind, reference);
    if (!row.spec.file) return (context) => this.import(row.name, row, row, context);
    throw new IngotError('conflict', `${row.name} was uploaded. Use: ingot image add ${row.name} FILE --replace`);
  }

  /** Fills a content while renewing its lease. Then `attach` must give it to an image. */
  async fill<T>(
    contentId: string,
    source: StoredSpec,
    context: DecodeContext,
    attach: (tx: Transaction, summary: ImageSummary) => Promise<T>,
    upload?: ImageFile['open'],
  ): Promise<T> {
    const { db } = this;
    const renewal = { name: "renew an import's lease", everyMs: RENEWAL_MS, run: () => renewLease(db, contentId) };
    const stopRenewing = controller(renewal, this.blobs.log);
    try {
      const summary = await fillContent(this.blobs, contentId, withPasswords(source), context, upload);
      context.signal.throwIfAborted();
      return await db.transaction(async (tx) => {
        await finishContent(tx, contentId, summary);
        return attach(tx, summary);
      });
    } catch (error) {
      throw error instanceof IngotError ? error : new IngotError('failed', messageOf(error));
    } finally {
      await stopRenewing();
    }
  }

  private async import(
    name: string,
    source: StoredSpec,
    before: ImageRow | undefined,
    context: DecodeContext,
    upload?: ImageFile['open'],
  ): Promise<Image> {
    const contentId = await startContent(this.db, source.spec);
    const attach = async (tx: Transaction, { digest }: ImageSummary): Promise<string> => {
      const row = await findRow(tx, imageKind, name, { lock: true });
      const wasChanged = row ? row.id !== before?.id || row.revision !== before.revision : before !== undefined;
      if (wasChanged && !(row && !upload && isSameSource(row, source)))
        throw new IngotError(
          'conflict',
          `image "${name}" was changed by someone else meanwhile. Look at it, and try again`,
        );
      const record = row ?? { id: randomUUID(), name, labels: {} };
      // Fetching the same source again is no new revision.
      const revision = row ? row.revision + Number(!isSameSource(row, source)) : 1;
      const columns = { content_id: contentId, import_id: null, revision };
      const { spec, secrets } = source;
      await writeRow(tx, imageKind, record, { spec, secrets, status: { state: 'ready' }, columns }, row);
      await addEvent(tx, imageKind, record, 'imported', `imported ${digest}`);
      return record.id;
    };
    try {
      return await getRecord(this.db, imageKind, await this.fill(contentId, source, context, attach, upload));
    } finally {
      // If this fails too, the content is deleted when its lease expires.
      await dropUnfinished(this.db, contentId).catch(() => undefined);
    }
  }
}
