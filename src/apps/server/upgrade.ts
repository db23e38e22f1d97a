import { storeShippedTemplates } from '../../features/templates/index.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Keyring } from '../../platform/secrets/keyring.ts';
import { encryptStored } from './encrypt-stored.ts';

/** Stores this version's stock templates and finishes its migrations. Both need the key, which may come later. */
export async function upgradeController(db: Database, keyring: Keyring): Promise<Controller> {
  let templatesKey: string | undefined;

  const storeTemplates = async (): Promise<void> => {
    const { current } = keyring.setting;
    if (keyring.problem || templatesKey === current) return;
    await storeShippedTemplates(db);
    templatesKey = current;
  };
  await storeTemplates();
  return {
    name: 'upgrade stored records',
    everyMs: 5000,
    async run({ signal }) {
      await storeTemplates();
      // Asked each time, because the database may go back to a snapshot from before the upgrade.
      if (!keyring.problem) await encryptStored(db, signal);
    },
  };
}
