import { messageOf } from '../../contract/schema/errors.ts';
import { exportedStockTemplates, storeShippedTemplates } from '../../features/templates/shipped.ts';
import { defaultKeyFile } from '../../platform/secrets/key-file.ts';
import { Keyring } from '../../platform/secrets/keyring.ts';
import { secretKind } from '../../platform/secrets/kind.ts';
import { KEY_TOPIC } from '../../platform/secrets/rotation.ts';
import { keyRoutes } from '../../platform/secrets/routes.ts';
import { every } from '../../platform/system/every.ts';
import { encryptStored } from './encrypt-stored.ts';
import type { Core, Part } from './part.ts';

const REFRESH_MS = 5000;

export async function secretsPart({ config, db, log }: Pick<Core, 'config' | 'db' | 'log'>): Promise<Part> {
  const keyring = await Keyring.open(db, config.keyFile ?? defaultKeyFile(config.dataDir));
  db.cipher = keyring;
  let told: string | undefined;
  const tell = (problem: string | undefined): void => {
    if (problem !== told) log[problem ? 'warn' : 'info'](problem ?? 'this replica has the encryption key');
    told = problem;
  };
  const refresh = (): Promise<void> => keyring.refresh().then(() => tell(keyring.problem));
  const failed = (error: unknown): void => tell(`cannot check the encryption key: ${messageOf(error)}`);

  // These two take the key, so a replica that starts without it does them once it has one.
  let templatesKey: string | undefined;
  const storeTemplates = async (): Promise<void> => {
    const { current } = keyring.setting;
    if (keyring.problem || templatesKey === current) return;
    await storeShippedTemplates(db);
    templatesKey = current;
  };
  const stopping = new AbortController();
  const upgrade = async (): Promise<void> => {
    await storeTemplates();
    if (!keyring.problem) await encryptStored(db, stopping.signal);
  };
  await storeTemplates();

  const stops: (() => Promise<void>)[] = [];
  return {
    kinds: [secretKind],
    fileFormats: [exportedStockTemplates],
    apiRoutes: (api) => keyRoutes(api, db, keyring),
    problem: () => keyring.problem,
    async start() {
      db.changes.subscribe(KEY_TOPIC, () => void refresh().catch(failed));
      stops.push(
        every(REFRESH_MS, refresh, failed),
        every(REFRESH_MS, upgrade, (error) => log.warn({ error: messageOf(error) }, 'cannot upgrade stored records')),
      );
    },
    async stop() {
      stopping.abort();
      await Promise.all(stops.map((stop) => stop()));
    },
  };
}
