import type { Identity } from '../../schema/access.ts';
import { clientWith, request, setToken } from './api.ts';
import { Store } from './store.ts';

export const identity = new Store<Identity | undefined>(undefined);

/** Whether the role may call a route, such as `POST /hardware/wipe`. What it may not is not offered. */
export function may(route: string): boolean {
  return identity.value?.may.includes(route) ?? false;
}

export async function signInWithCode(code: string): Promise<void> {
  const { token } = await clientWith(undefined).request<{ token: string }>('POST', '/session', { body: { code } });
  setToken(token);
}

/** Trades the token for a session, so that the browser never stores the token itself. */
export async function signInWithToken(token: string): Promise<void> {
  const { code } = await clientWith(token).request<{ code: string }>('POST', '/sign-in-codes');
  await signInWithCode(code);
}

export async function signOut(): Promise<void> {
  // The browser forgets the session even if the server is away. It then ends by itself.
  await request('DELETE', '/session').catch(() => undefined);
  setToken(undefined);
}
