import { keyStatusSchema, rotateRequest } from '../../contract/schema/secret.ts';
import { type Api, responds } from '../http/api.ts';
import type { Keyring } from './keyring.ts';
import { keyStatus, type OnKeyLost, rotateKey } from './rotation.ts';

export function keyRoutes(api: Api, keyring: Keyring, onLost: OnKeyLost): void {
  const config = { role: 'admin' } as const;
  const common = { tags: ['secrets'], response: responds(keyStatusSchema) };
  api.get('/keys', { config, schema: { ...common, summary: 'List the ids of the encryption keys' } }, ({ db }) =>
    keyStatus(db, keyring),
  );
  api.post(
    '/keys/rotate',
    { config, schema: { ...common, summary: 'Encrypt every secret again under a new key', body: rotateRequest } },
    ({ db, body }) => rotateKey(db, keyring, body, onLost),
  );
}
