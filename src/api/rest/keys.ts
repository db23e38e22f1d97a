import type { Database } from '../../db/database.ts';
import { keyStatusSchema, rotateRequest } from '../../schema/secret.ts';
import type { Keyring } from '../../secrets/keyring.ts';
import { keyStatus, rotateKey } from '../../secrets/rotation.ts';
import { type Api, responds } from './api.ts';

export function keyRoutes(api: Api, db: Database, keyring: Keyring): void {
  const config = { role: 'admin' } as const;
  const common = { tags: ['secrets'], response: responds(keyStatusSchema) };
  api.get('/keys', { config, schema: { ...common, summary: 'List the ids of the encryption keys' } }, () =>
    keyStatus(db, keyring),
  );
  api.post(
    '/keys/rotate',
    { config, schema: { ...common, summary: 'Encrypt every secret again under a new key', body: rotateRequest } },
    ({ body }) => rotateKey(db, keyring, body),
  );
}
