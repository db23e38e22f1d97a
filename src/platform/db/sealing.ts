import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../contract/schema/collections.ts';
import { UNENCRYPTED_SECRETS } from '../../contract/schema/private-fields.ts';
import { MissingKey } from './errors.ts';

/** The content of a `secrets` column. */
export type SecretValues = Record<string, unknown>;

export const SEALED = 'sealed:';

/** Both throw a MissingKey when they lack the key. */
export interface Cipher {
  encrypt(plain: string): string;
  decrypt(sealed: string): string;
}

/** The stored, encrypted form of each value, by the getter that decrypts it. */
const sealedForms = new WeakMap<object, string>();

function sealedForm(secrets: SecretValues, name: string): string | undefined {
  const getter = Object.getOwnPropertyDescriptor(secrets, name)?.get;
  return getter && sealedForms.get(getter);
}

export const isSealed = (value: unknown): value is string => typeof value === 'string' && value.startsWith(SEALED);

/** Empty values need no key either. */
function staysUnencrypted(name: string, value: unknown): boolean {
  return UNENCRYPTED_SECRETS.includes(name) || value === undefined || value === null || isDeepStrictEqual(value, {});
}

export function seal(cipher: Cipher, secrets: SecretValues): SecretValues {
  const sealed = (name: string): unknown =>
    sealedForm(secrets, name) ??
    (staysUnencrypted(name, secrets[name]) ? secrets[name] : cipher.encrypt(JSON.stringify(secrets[name])));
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

/** Merges the wanted values of several sets; later ones win. Unlike a spread it decrypts nothing, and needs no key. */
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

/** Returns undefined if `read` needs a lost key. A lost key must not prevent replacing the secret. */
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
