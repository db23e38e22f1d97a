import { keyStatusSchema, rotateRequest } from '../../contract/schema/secret.ts';
import type { Database } from '../db/database.ts';
import { type Api, responds } from '../http/api.ts';
import type { Keyring } from './keyring.ts';
import { keyStatus, rotateKey } from './rotation.ts';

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
