import { MASK } from '../../contract/schema/record.ts';

/** The endings by which a name marks its value as secret. */
const SECRET_NAME = '(?:password|passwd|passphrase|secret|token|private_?key)';
const SECRET_KEY = new RegExp(`${SECRET_NAME}$`, 'i');

/** Finds secrets by their names, for a template language that cannot declare them. */
export function secretsAmong(values: Record<string, unknown>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values)
      .filter(
        ([name, value]) => SECRET_KEY.test(name) && (typeof value === 'number' || (typeof value === 'string' && value)),
      )
      .map(([name, value]) => [name, String(value)]),
  );
}

// The first group of each pattern stays visible. Flags, block scalars, expressions and variables are not masked.
const PATTERNS = [
  new RegExp(
    `^([ \\t-]*[\\w-]{0,64}${SECRET_NAME}: +)(?!["']?(?:true|false|yes|no|on|off|null)["']?\\s*$|["']?(?:[{*]|\\$[({]|\\$\\w+["']?$)|[|>#[])\\S.*`,
    'gim',
  ),
  /(\bhttps?:\/\/[^\s:/?#]*:)(?![{$*])[^\s/?#]+(?=@)/gi,
  /(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+)[\w+/=][\w\s+/=]*[\w+/=]/g,
];

/** Masks what looks like a password in a text that nobody marked as secret: a YAML field, a URL's login, a private key. */
export function maskPasswords(text: string): string {
  return PATTERNS.reduce((masked, pattern) => masked.replace(pattern, `$1${MASK}`), text);
}
