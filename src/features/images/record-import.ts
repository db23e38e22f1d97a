import { messageOf } from '../../contract/schema/errors.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { addEvent } from '../../platform/records/events.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { startContent } from './contents.ts';
import type { Import } from './import.ts';
import { type ImageRow, type ImportStatus, imageKind } from './kind.ts';
import type { Library } from './library.ts';

/** Takes an image that was applied as a record, and that no replica is fetching. */
export async function nextRecordImport(tx: Transaction, library: Library): Promise<Import | undefined> {
  // A replica without the key cannot read a URL's password, and leaves that image to another.
  const [row] = await tx.query<ImageRow>(
    `select ${ROW_COLUMNS} from images where status->>'state' = 'importing' and import_id is null
     and ($1 or secrets::text not like '%"sealed:%') order by updated_at limit 1 for no key update skip locked`,
    [hasKey(library.db)],
  );
  if (!row) return undefined;
  const contentId = await startContent(tx, row.spec);
  await tx.query('update images set import_id = $2 where id = $1', [row.id, contentId]);

  const setStatus = async (later: Transaction, status: ImportStatus, content?: string): Promise<boolean> => {
    const rows = await later.query(
      `update images set status = $3, content_id = coalesce($4, content_id)
       where id = $1 and import_id = $2 and status->>'state' = 'importing' returning id`,
      [row.id, contentId, JSON.stringify(status), content],
    );
    later.notify('Image', row.id);
    return rows.length > 0;
  };
  return {
    contentId,
    report: (later, live) => setStatus(later, { state: 'importing', ...live }),
    run: (context) =>
      library.fill(contentId, row, context, async (later, { digest }) => {
        if (await setStatus(later, { state: 'ready' }, contentId))
          await addEvent(later, imageKind, row, 'imported', `imported ${digest}`);
      }),
    async fail(later, error) {
      if (await setStatus(later, { state: 'failed', message: messageOf(error) }))
        await addEvent(later, imageKind, row, 'failed', messageOf(error));
    },
  };
}
