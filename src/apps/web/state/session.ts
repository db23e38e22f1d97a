import type { Identity } from '../../../contract/schema/access.ts';
import { admitToken, clientWith, identify, request, setToken, token } from './api.ts';
import { discardAllDrafts, unsaved } from './drafts.ts';
import { Store } from './store.ts';

/** Who is signed in. Undefined until the present token is known to be that of this tab's user. */
export const identity = new Store<Identity | undefined>(undefined);
token.subscribe(() => identity.set(undefined));

/** Whose pages, text and requests this tab holds. It outlasts the session. */
let tabUser: Identity | undefined;

export function nameOfTabUser(): string | undefined {
  return tabUser?.name;
}

/** Loads the console again, which is the one sure way to leave nothing of the last user in memory. */
export function changeUser(): void {
  discardAllDrafts();
  location.reload();
}

/** Lets a session in. If it is another user's and there is unsaved text, it waits, and resolves to that user. */
export async function admit(secret: string, signal: AbortSignal): Promise<Identity | undefined> {
  const user = await identify(secret, signal);
  if (secret !== token.value) return undefined;
  if (tabUser && (tabUser.name !== user.name || tabUser.role !== user.role)) {
    if (unsaved().length > 0) return user;
    changeUser();
    return undefined;
  }
  tabUser = user;
  admitToken(secret);
  identity.set(user);
  return undefined;
}

/** Whether the role may call a route, such as `POST /hardware/wipe`. What it may not is not offered. */
export function may(route: string): boolean {
  return identity.value?.may.includes(route) ?? false;
}

export async function signInWithCode(code: string): Promise<void> {
  const session = await clientWith(undefined).request<{ token: string }>('POST', '/session', { body: { code } });
  setToken(session.token);
}

/** Trades the token for a session, so that the browser never stores the token itself. */
export async function signInWithToken(secret: string): Promise<void> {
  const { code } = await clientWith(secret).request<{ code: string }>('POST', '/sign-in-codes');
  await signInWithCode(code);
}

export async function signOut(): Promise<void> {
  // The browser forgets the session even if the server is away. It then ends by itself.
  await request('DELETE', '/session').catch(() => undefined);
  discardAllDrafts();
  setToken(undefined);
}
