import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Image, ImageSpec, ImageSummary } from '../../contract/schema/image.ts';
import { asStored } from '../../contract/schema/stored.ts';
import type { DecodeContext, ImageFile } from '../../imaging/decode.ts';
import { controller } from '../../platform/controller/controller.ts';
import { type Database, RetryTransaction, type Transaction } from '../../platform/db/database.ts';
import { addEvent } from '../../platform/records/events.ts';
import { findRow, getRecord, requireRow } from '../../platform/records/store.ts';
import type { Blobs } from './blobs.ts';
import { dropUnfinished, fillContent, finishContent, renewLease, startContent } from './contents.ts';
import { type ImageRow, imageKind } from './kind.ts';
import { hidePasswords, type StoredSpec, withPasswords } from './source.ts';

const RENEWAL_MS = 5000;

export type ImportWork = (context: DecodeContext) => Promise<Image>;

export interface Addition {
  name: string;
  spec: ImageSpec;
  /** Whether an image of that name may lose its content. */
  replace?: boolean;
  upload?: ImageFile['open'];
}

const isSame = (a: StoredSpec, b: StoredSpec): boolean =>
  isDeepStrictEqual(asStored([a.spec, a.secrets]), asStored([b.spec, b.secrets]));

/** Imports that a caller waits for. The record changes only once the content is whole, so a failure changes nothing. */
export class Library {
  constructor(
    readonly db: Database,
    readonly blobs: Blobs,
  ) {}

  /** Refuses what it can at once, and returns the work. Adding the same source again fetches nothing. */
  async add({ name, spec, replace, upload }: Addition): Promise<ImportWork> {
    const existing = await findRow(this.db, imageKind, name);
    const stored = hidePasswords(spec, existing);
    if (existing?.status.state === 'ready' && !replace) {
      if (upload || !isSame(existing, stored))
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

  /** Fills a content under its lease, and has `attach` give it to an image. */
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
      const overtaken = row ? row.id !== before?.id || row.revision !== before.revision : before !== undefined;
      if (overtaken && !(row && !upload && isSame(row, source)))
        throw new IngotError(
          'conflict',
          `image "${name}" was changed by someone else meanwhile. Look at it, and try again`,
        );
      const id = row?.id ?? randomUUID();
      const values = [id, name, JSON.stringify(source.spec), JSON.stringify(tx.seal(source.secrets)), contentId];
      const written = row
        ? await tx.query(
            `update images set spec = $3, secrets = $4, content_id = $5, import_id = null, status = '{"state": "ready"}',
             revision = $6, updated_at = now() where id = $1 and name = $2 returning id`,
            [...values, row.revision + Number(!isSame(row, source))],
          )
        : await tx.query(
            `insert into images (id, name, spec, secrets, content_id, status)
             values ($1, $2, $3, $4, $5, '{"state": "ready"}') on conflict (name) do nothing returning id`,
            values,
          );
      if (written.length === 0) throw new RetryTransaction();
      await addEvent(tx, imageKind, { id: id, name }, 'imported', `imported ${digest}`);
      return id;
    };
    try {
      return await getRecord(this.db, imageKind, await this.fill(contentId, source, context, attach, upload));
    } finally {
      // If this fails too, the lease runs out.
      await dropUnfinished(this.db, contentId).catch(() => undefined);
    }
  }
}
