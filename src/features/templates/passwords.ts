import { MASK } from '../../contract/schema/record.ts';

/** How the name of a secret value ends, where nothing else marks it as one. */
const SECRET_NAME = '(?:password|passwd|passphrase|secret|token|private_?key)';
const NAMED_SO = new RegExp(`${SECRET_NAME}$`, 'i');

/** For a template language that has no way to say that a value is secret, so that its name has to. */
export function secretsAmong(values: Record<string, unknown>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values)
      .filter(
        ([name, value]) => NAMED_SO.test(name) && (typeof value === 'number' || (typeof value === 'string' && value)),
      )
      .map(([name, value]) => [name, String(value)]),
  );
}

// In each, the first group is what stays. Flags, block scalars, expressions and variables are no passwords.
const SPELLINGS = [
  new RegExp(
    `^([ \\t-]*[\\w-]{0,64}${SECRET_NAME}: +)(?!["']?(?:true|false|yes|no|on|off|null)["']?\\s*$|["']?(?:[{*]|\\$[({]|\\$\\w+["']?$)|[|>#[])\\S.*`,
    'gim',
  ),
  /(\bhttps?:\/\/[^\s:/?#]*:)(?![{$*])[^\s/?#]+(?=@)/gi,
  /(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+)[\w+/=][\w\s+/=]*[\w+/=]/g,
];

/** Masks what looks like a password in a text that nobody marked as secret: a YAML field, a URL's login, a private key. */
export function maskPasswords(text: string): string {
  return SPELLINGS.reduce((masked, spelling) => masked.replace(spelling, `$1${MASK}`), text);
}
