import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../contract/schema/stored.ts';
import { MissingKey } from './errors.ts';

/** The content of a `secrets` column. */
export type SecretValues = Record<string, unknown>;

export const SEALED = 'sealed:';

/** Both throw a MissingKey when they lack the key. */
export interface Cipher {
  encrypt(plain: string): string;
  decrypt(sealed: string): string;
}

/** By the getter that decrypts it: a value as it is stored. */
const sealedForms = new WeakMap<object, string>();

function sealedForm(secrets: SecretValues, name: string): string | undefined {
  const getter = Object.getOwnPropertyDescriptor(secrets, name)?.get;
  return getter && sealedForms.get(getter);
}

export const isSealed = (value: unknown): value is string => typeof value === 'string' && value.startsWith(SEALED);

/**
 * Every workflow has report tokens, which can do no more than report a first boot. With those and empty values in
 * clear, a replica that has no key still runs each workflow that has no secret.
 */
function staysClear(name: string, value: unknown): boolean {
  return name === 'reportTokens' || value === undefined || value === null || isDeepStrictEqual(value, {});
}

export function seal(cipher: Cipher, secrets: SecretValues): SecretValues {
  const sealed = (name: string): unknown =>
    sealedForm(secrets, name) ??
    (staysClear(name, secrets[name]) ? secrets[name] : cipher.encrypt(JSON.stringify(secrets[name])));
  return Object.fromEntries(Object.keys(secrets).map((name) => [name, sealed(name)]));
}

/** A value is decrypted when it is read, so a list of records costs nothing and needs no key. */
export function unseal(cipher: Cipher, stored: SecretValues): SecretValues {
  if (!Object.values(stored).some(isSealed)) return stored;
  const secrets = { ...stored };
  for (const [name, value] of Object.entries(stored)) {
    if (!isSealed(value)) continue;
    let plain: unknown;
    const get = (): unknown => (plain ??= JSON.parse(cipher.decrypt(value)));
    sealedForms.set(get, value);
    Object.defineProperty(secrets, name, { get });
  }
  return secrets;
}

/** The wanted values of several sets, the later ones winning. Unlike a spread it decrypts nothing, and needs no key. */
export function pickSecrets(...sources: [SecretValues, wanted: (name: string) => boolean][]): SecretValues {
  const picked: SecretValues = {};
  for (const [secrets, wanted] of sources)
    for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(secrets)))
      if (wanted(name)) Object.defineProperty(picked, name, descriptor);
  return picked;
}

/** A value whose key is lost equals no other, so that it can be replaced. */
export function sameSecrets(stored: SecretValues, given: SecretValues): boolean {
  const isSame = (name: string): boolean =>
    (sealedForm(stored, name) !== undefined && sealedForm(stored, name) === sealedForm(given, name)) ||
    isDeepStrictEqual(asStored({ value: stored[name] }), asStored({ value: given[name] }));
  return ifReadable(() => [...Object.keys(stored), ...Object.keys(given)].every(isSame)) ?? false;
}

/** What `read` gives, or undefined for a secret whose key is lost, which must not stand in the way of replacing it. */
export function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof MissingKey) return undefined;
    throw error;
  }
}

/** Whether this replica has the current encryption key. Work that needs the key is otherwise left to another replica. */
export const hasKey = ({ cipher }: { cipher: Cipher }): boolean => ifReadable(() => cipher.encrypt('')) !== undefined;
