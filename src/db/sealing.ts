import { isDeepStrictEqual } from 'node:util';
import { IngotError } from '../schema/errors.ts';
import { asStored } from '../schema/stored.ts';

/** The content of a `secrets` column. */
export type SecretValues = Record<string, unknown>;

export const SEALED = 'sealed:';

/** Both throw a MissingKey when they lack the key. */
export interface Cipher {
  encrypt(plain: string): string;
  decrypt(sealed: string): string;
}

export class MissingKey extends IngotError {
  constructor(message: string) {
    super('failed', message);
  }
}

const sealedForms = new WeakMap<SecretValues, SecretValues>();

export const isSealed = (value: unknown): value is string => typeof value === 'string' && value.startsWith(SEALED);

/**
 * Every workflow has report tokens, which can do no more than report a first boot. With those and empty values in
 * clear, a server copy that has no key still runs each workflow that has no secret.
 */
function staysClear(name: string, value: unknown): boolean {
  return name === 'reportTokens' || value === undefined || value === null || isDeepStrictEqual(value, {});
}

export function seal(cipher: Cipher, secrets: SecretValues): SecretValues {
  return (
    sealedForms.get(secrets) ??
    Object.fromEntries(
      Object.entries(secrets).map(([name, value]) => [
        name,
        staysClear(name, value) ? value : cipher.encrypt(JSON.stringify(value)),
      ]),
    )
  );
}

/** A value is decrypted when it is read, so a list of records costs nothing and needs no key. */
export function unseal(cipher: Cipher, stored: SecretValues): SecretValues {
  if (!Object.values(stored).some(isSealed)) return stored;
  const secrets = { ...stored };
  for (const [name, value] of Object.entries(stored)) {
    let plain: unknown;
    if (isSealed(value))
      Object.defineProperty(secrets, name, { get: () => (plain ??= JSON.parse(cipher.decrypt(value))) });
  }
  sealedForms.set(secrets, stored);
  return secrets;
}

/** A value whose key is lost equals no other, so that it can be replaced. */
export function sameSecrets(stored: SecretValues, given: SecretValues): boolean {
  try {
    return stored === given || isDeepStrictEqual({ ...stored }, asStored(given));
  } catch (error) {
    if (error instanceof MissingKey) return false;
    throw error;
  }
}
