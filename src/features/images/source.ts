import { refusal } from '../../contract/schema/errors.ts';
import type { ImageSpec } from '../../contract/schema/image.ts';
import { officialImage } from '../../contract/schema/official-images.ts';
import { MASK } from '../../contract/schema/record.ts';
import { digestOf } from '../../imaging/checksum.ts';

const URL_FIELDS = ['url', 'mirror', 'checksum', 'proxy'] as const;
const LOGIN = /^(https?:\/\/[^:/?#]*:)([^/?#]+)(@.*)$/is;

export interface StoredSpec {
  spec: ImageSpec;
  /** The password of each field's URL. */
  secrets: Record<string, unknown>;
}

/** Takes the passwords out of a spec's URLs. A masked password keeps the stored one, if the URL is unchanged. */
export function hidePasswords(given: ImageSpec, existing?: StoredSpec): StoredSpec {
  const stored: StoredSpec = { spec: { ...given }, secrets: {} };
  for (const field of URL_FIELDS) {
    const [, before, password, after] = LOGIN.exec(given[field] ?? '') ?? [];
    if (!password) continue;
    if (password === MASK && existing?.spec[field] !== given[field])
      throw refusal('invalid', [{ field: `spec.${field}`, message: 'is masked', hint: 'Give the real password' }]);
    stored.spec[field] = `${before}${MASK}${after}`;
    stored.secrets[field] = password === MASK ? existing?.secrets[field] : password;
  }
  return stored;
}

export function withPasswords({ spec, secrets }: StoredSpec): ImageSpec {
  const real = { ...spec };
  for (const field of URL_FIELDS) {
    if (secrets[field])
      real[field] = spec[field]?.replace(LOGIN, (_, before, __, after) => before + secrets[field] + after);
  }
  return real;
}

/** What to download and what to check it against. An uploaded file has no URL. */
export function locate({ url, official, arch, mirror, checksum }: ImageSpec): { url?: string; checksum?: string } {
  const known = official && officialImage(official, arch, mirror);
  return { url: known?.url ?? url, checksum: checksum || known?.checksum };
}

/** Equal for two stored specs that mean the same file, whatever their proxies and passwords. */
export function sourceKey(spec: ImageSpec): string {
  const type = spec.type && spec.type !== 'disk' ? [spec.type] : [];
  return digestOf(Buffer.from(JSON.stringify([locate(spec), spec.file, ...type])));
}
