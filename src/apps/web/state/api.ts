import type { Identity } from '../../../contract/schema/access.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { Client, type RequestOptions } from '../../client/client.ts';
import { Store } from './store.ts';

const KEY = 'ingot.token';
const SERVER = new URL('.', location.href).href.replace(/\/$/, '');

export const token = new Store(localStorage.getItem(KEY) ?? undefined);

export function setToken(value: string | undefined): void {
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
  token.set(value);
}

function readToken(): void {
  const stored = localStorage.getItem(KEY) ?? undefined;
  if (stored !== token.value) token.set(stored);
}

// Signing in or out in one tab does so in all, also in one that Back takes out of the browser's page cache.
addEventListener('storage', readToken);
addEventListener('pageshow', readToken);

/** The session that is known to belong to this tab's user. Work that one user began never goes on as another. */
let admitted: string | undefined;

export function admitToken(secret: string): void {
  admitted = secret;
}

function session(): string {
  if (admitted && admitted === token.value) return admitted;
  throw new IngotError('unauthenticated', 'the session has ended. Sign in again');
}

export function clientWith(secret: string | undefined): Client {
  return new Client(SERVER, secret);
}

export function hasCode(error: unknown, code: IngotError['code']): error is IngotError {
  return error instanceof IngotError && error.code === code;
}

export function isUnreachable(error: unknown): boolean {
  return hasCode(error, 'unavailable');
}

/** Signs out if the server no longer takes the token that a request was sent with. */
function failed(error: unknown, sentWith: string | undefined): never {
  if (hasCode(error, 'unauthenticated') && token.value === sentWith) setToken(undefined);
  throw error;
}

export function identify(secret: string, signal: AbortSignal): Promise<Identity> {
  return clientWith(secret)
    .request<Identity>('GET', '/whoami', { signal })
    .catch((error: unknown) => failed(error, secret));
}

export async function request<T>(method: string, path: string, options?: RequestOptions): Promise<T> {
  const secret = session();
  return clientWith(secret)
    .request<T>(method, path, options)
    .catch((error: unknown) => failed(error, secret));
}

export async function* lines<T>(path: string, options?: RequestOptions, method?: string): AsyncGenerator<T> {
  const secret = session();
  try {
    yield* clientWith(secret).lines<T>(path, options, method);
  } catch (error) {
    failed(error, secret);
  }
}

export function pathOf(...segments: string[]): string {
  return `/${segments.map(encodeURIComponent).join('/')}`;
}

/** Hex digits. `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
export function randomId(bytes: number): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, '0')).join(
    '',
  );
}
