import { Client, type RequestOptions } from '../../client/client.ts';
import { IngotError } from '../../schema/errors.ts';
import { Store } from './store.ts';

const KEY = 'ingot.token';
const SERVER = new URL('.', location.href).href.replace(/\/$/, '');

export const token = new Store(localStorage.getItem(KEY) ?? undefined);

export function setToken(value: string | undefined): void {
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
  token.set(value);
}

// Signing in or out in one tab does so in all.
addEventListener('storage', ({ key, newValue }) => {
  if (key === KEY) token.set(newValue ?? undefined);
});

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

export function request<T>(method: string, path: string, options?: RequestOptions): Promise<T> {
  const secret = token.value;
  return clientWith(secret)
    .request<T>(method, path, options)
    .catch((error: unknown) => failed(error, secret));
}

export async function* lines<T>(path: string, options?: RequestOptions, method?: string): AsyncGenerator<T> {
  const secret = token.value;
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
