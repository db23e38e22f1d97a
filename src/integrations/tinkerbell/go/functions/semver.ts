import { spend } from '../budget.ts';
import { compareText, Struct, type Value } from '../values.ts';
import { type FunctionTable, fail, fn } from './signature.ts';

// The rules are those of Masterminds/semver, which differ from npm's for pre-releases and partial versions.

interface Version {
  /** Major, minor and patch, up to the first that is missing or a wildcard. */
  numbers: bigint[];
  prerelease: string;
  metadata: string;
}

const PART = String.raw`(\d{1,19}|[xX*])`;
const LABEL = String.raw`([\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)`;
const VERSION = new RegExp(String.raw`^v?${PART}(?:\.${PART})?(?:\.${PART})?(?:-${LABEL})?(?:\+${LABEL})?$`);

function parse(text: string, allowsWildcards = false): Version {
  spend(text.length);
  const [, major, minor, patch, prerelease = '', metadata = ''] = VERSION.exec(text) ?? [];
  const parts = [major, minor, patch].filter((part) => part !== undefined);
  const wildcard = parts.findIndex((part) => !/\d/.test(part));
  if (!major || (wildcard >= 0 && !allowsWildcards)) fail(`"${text}" is not a semantic version`);
  return { numbers: parts.slice(0, wildcard < 0 ? undefined : wildcard).map(BigInt), prerelease, metadata };
}

function compareNumbers(a: Version, b: Version, count = 3): number {
  for (let at = 0; at < count; at++) {
    const difference = (a.numbers[at] ?? 0n) - (b.numbers[at] ?? 0n);
    if (difference !== 0n) return difference < 0n ? -1 : 1;
  }
  return 0;
}

function compare(a: Version, b: Version): number {
  // A number sorts by its value and before any word, and a release after its pre-releases.
  const key = ({ prerelease }: Version): string =>
    prerelease
      ? prerelease
          .split('.')
          .map((part) => (/^\d+$/.test(part) ? `0${part.padStart(20, '0')}` : `1${part}`))
          .join(' ')
      : '2';
  return compareNumbers(a, b) || compareText(key(a), key(b));
}

function satisfies(version: Version, operator: string, bound: Version): boolean {
  const given = bound.numbers.length;
  const shares = (count: number): boolean => compareNumbers(version, bound, Math.min(count, given)) === 0;
  const order = compare(version, bound);
  if (operator === '!=' && given === 3) return order !== 0;
  if (version.prerelease && !bound.prerelease) return false;
  const equal = given === 3 ? order === 0 : order >= 0 && shares(given);
  if (operator === '' || operator === '=') return equal;
  if (operator === '!=') return !equal;
  if (operator === '>') return order > 0 && !equal;
  if (operator === '<') return order < 0;
  if (operator === '>=' || operator === '=>') return order >= 0;
  if (operator === '<=' || operator === '=<') return order < 0 || equal;
  if (operator === '^') return order >= 0 && shares(bound.numbers.findIndex((number) => number > 0n) + 1 || 3);
  return order >= 0 && shares(2);
}

function semverCompare(constraint: string, text: string): boolean {
  const version = parse(text);
  spend(constraint.length ** 2 / 100);
  const alternatives = constraint.split('||').map((alternative) =>
    alternative
      .replace(/(\S+)\s+-\s+(\S+)/g, '>=$1 <=$2')
      .replace(/([=<>~^])\s+/g, '$1')
      .trim()
      .split(/[\s,]+/)
      .map((term) => {
        const [, operator = '', bound = ''] = /^(!=|>=|=>|<=|=<|~>|[=<>~^])?(.*)$/.exec(term) ?? [];
        return satisfies(version, operator, parse(bound, true));
      }),
  );
  return alternatives.some((terms) => terms.every(Boolean));
}

function semver(original: string): Struct {
  const version = parse(original);
  const { prerelease, metadata } = version;
  const [Major = 0n, Minor = 0n, Patch = 0n] = version.numbers;
  const text = `${Major}.${Minor}.${Patch}${prerelease && `-${prerelease}`}${metadata && `+${metadata}`}`;
  const fields = { Major, Minor, Patch, Prerelease: prerelease, Metadata: metadata, Original: original, String: text };
  const against = (other: Value): number =>
    compare(version, parse(other instanceof Struct && other.text ? other.text : fail('only versions can be compared')));
  const methods: Record<string, (other: Value) => Value> = {
    Compare: (other) => BigInt(against(other)),
    LessThan: (other) => against(other) < 0,
    GreaterThan: (other) => against(other) > 0,
    Equal: (other) => against(other) === 0,
  };
  return new Struct('*semver.Version', new Map(Object.entries(fields)), text, text, new Map(Object.entries(methods)));
}

export const versions: FunctionTable = { semver: fn('s', semver), semverCompare: fn('ss', semverCompare) };
