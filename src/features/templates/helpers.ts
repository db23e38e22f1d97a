import { withoutPrefix } from '../../contract/schema/addresses.ts';
import { asJson, isPlain } from '../../contract/schema/plain-scalars.ts';

function asText(value: unknown): string {
  if (isPlain(value)) return value.$plain;
  if (typeof value === 'object' && value !== null) throw new Error('needs a text, not a list or a mapping');
  return String(value ?? '');
}

export function isTrue(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

/** The kernel puts a `p` before the number only if the disk's name ends in a digit. udev's links get `-part`. */
export function partitionOf(disk: string, number: string): string {
  return `${disk}${disk.startsWith('/dev/disk/') ? '-part' : /\d$/.test(disk) ? 'p' : ''}${number}`;
}

const KNOWN_DISK = /^\/dev\/(disk\/|(sd|vd|xvd|hd)[a-z]+$|(nvme\d+n|mmcblk|md|loop|nbd)\d+$)/;

function partition(device: unknown, number: unknown): string {
  const disk = asText(device);
  if (KNOWN_DISK.test(disk)) return partitionOf(disk, asText(number));
  throw new Error(`does not know how the partitions of "${disk}" are named`);
}

interface Helper {
  /** Takes exactly as many arguments as it declares. */
  apply(...args: unknown[]): unknown;
  /** Whether an argument may name something that does not exist. */
  lenient?: boolean;
}

export const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export const helpers: Record<string, Helper> = {
  default: {
    apply: (value, fallback) => (value === false || value === 0 || isTrue(value) ? value : fallback),
    lenient: true,
  },
  not: { apply: (value) => !isTrue(value), lenient: true },
  and: { apply: (a, b) => isTrue(a) && isTrue(b), lenient: true },
  or: { apply: (a, b) => isTrue(a) || isTrue(b), lenient: true },
  eq: { apply: (a, b) => asText(a) === asText(b) },
  ne: { apply: (a, b) => asText(a) !== asText(b) },
  lower: { apply: (value) => asText(value).toLowerCase() },
  upper: { apply: (value) => asText(value).toUpperCase() },
  trim: { apply: (value) => asText(value).trim() },
  join: {
    apply: (list, separator) => {
      if (!Array.isArray(list)) throw new Error('needs a list');
      return list.map(asText).join(asText(separator));
    },
  },
  json: { apply: (value) => JSON.stringify(asJson(value)) },
  base64: { apply: (value) => Buffer.from(asText(value)).toString('base64') },
  quote: { apply: (value) => shellWord(asText(value)) },
  indent: {
    apply: (value, spaces) => asText(value).replaceAll('\n', `\n${' '.repeat(Math.min(Number(spaces), 200))}`),
  },
  ip: { apply: (address) => withoutPrefix(asText(address)) },
  partition: { apply: partition },
};
