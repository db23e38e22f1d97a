import { readdir, readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Database } from '../db/database.ts';
import { sharedSetting } from '../db/settings.ts';
import { applyDocuments } from '../records/apply.ts';
import { readFiles } from '../records/files/read.ts';
import { IngotError } from '../schema/errors.ts';
import { packagePath } from '../system/package.ts';
import { templateKind } from './kind.ts';

/** Stores each shipped template once in a database's life, so an operator's edit or deletion stands. */
export async function addShippedTemplates(db: Database): Promise<void> {
  for (const file of await readdir(packagePath('templates'))) {
    await sharedSetting(db, `shipped-template/${basename(file, '.yaml')}`, async () => {
      const documents = readFiles([
        { name: `templates/${file}`, data: await readFile(packagePath('templates', file)) },
      ]);
      await applyDocuments(db, [templateKind], documents, { only: 'create' }).catch((error: unknown) => {
        if (!(error instanceof IngotError && error.code === 'conflict')) throw error;
      });
      return true;
    });
  }
}
