import { keyStatusSchema, rotateRequest } from '../../contract/schema/secret.ts';
import type { Api } from '../http/api.ts';
import { routes } from '../http/route.ts';
import type { Keyring } from './keyring.ts';
import { keyStatus, type OnKeyLost, rotateKey } from './rotation.ts';

export function keyRoutes(api: Api, keyring: Keyring, onLost: OnKeyLost): void {
  const route = routes(api, 'secrets');
  const options = { role: 'admin', response: keyStatusSchema } as const;
  route('GET /keys', 'List the ids of the encryption keys', options, ({ db }) => keyStatus(db, keyring));
  route(
    'POST /keys/rotate',
    'Encrypt every secret again under a new key',
    { ...options, body: rotateRequest },
    ({ db, body }) => rotateKey(db, keyring, body, onLost),
  );
}
