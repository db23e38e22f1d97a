import type { z } from 'zod';
import { ipAddress, isIpv6, normalizeIp, normalizeMac, prefixLengthOf } from '../../contract/schema/addresses.ts';
import { unique } from '../../contract/schema/collections.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { LABEL_KEY } from '../../contract/schema/record.ts';
import { validate } from '../../contract/schema/validate.ts';
import type { Column, Field } from './columns.ts';
import type { Cell } from './table.ts';

const EMPTY = /^(|-+|\u2013|\u2014|n\/?a|none|null|tbd)$/i;
const REMOVE = /^\(remove\)$/i;
const MAC_AS_NUMBER = /^\d([.,]\d+)?E\+\d+$|^\d[.,]\d+E\d+$|^\d{8,11}$|^\d+[.,]0+$|^\d{1,3}(,\d{3}){3}$/i;
const MAX_CELL_CHARACTERS = 4096;
const AS_TEXT = 'Format the column as text, and type or paste it again';

/** Removes invisible characters, and the forms `="0012"` and `'0012` with which a spreadsheet keeps text as text. */
const cleanText = (text: string): string =>
  text
    .normalize()
    .replace(/\p{Cf}/gu, '')
    .replaceAll('\u00a0', ' ')
    .trim()
    .replace(/^="(.*)"$|^'/, '$1');

const unpadOctets = (text: string): string => text.replace(/\b0+(?=\d)/g, '');

export const splitList = (text: string): string[] => text.split(/[\s,;|]+/).filter(Boolean);

/** Also accepts the forms that a spreadsheet prints: `24.0` or `2.4E+01`. */
function wholeNumber(text: string): number | undefined {
  const value = /^\d+([.,]0+|([.,]\d+)?E\+?\d+)?$/i.test(text) ? Number(text.replace(',', '.')) : undefined;
  return Number.isInteger(value) ? value : undefined;
}

interface Entry extends Cell {
  heading: string;
}

export interface Sheet {
  columns: Column[];
  file: string | undefined;
  /** The file is not Unicode, so its encoding is a guess. */
  isGuessed: boolean;
  /** The file is the output of `hardware list -o csv`. */
  isListing: boolean;
}

/** Reads the cells of one row, and gathers their problems. */
export class RowReader {
  readonly problems: Problem[] = [];
  /** The fields that the cells read so far remove. */
  readonly removed: Field[] = [];

  constructor(
    private readonly sheet: Sheet,
    private readonly cells: Cell[],
  ) {}

  refuse(field: Field | Entry, message: string, hint?: string): undefined {
    const heading = typeof field === 'string' ? this.heading(field) : field.heading;
    return void this.problems.push({ field: heading, message, hint });
  }

  heading(wanted: Field): string | undefined {
    return this.sheet.columns.find(({ field }) => field === wanted)?.heading;
  }

  /** The filled cells of a field. */
  entries(wanted: Field): Entry[] {
    return this.sheet.columns.flatMap(({ field, heading }, index) => {
      const cell = this.cells[index];
      return (field === wanted && cell && this.clean(field, { ...cell, heading })) || [];
    });
  }

  /** Undefined if the cell is empty, removes its field or has a problem. A password is taken exactly as it is. */
  private clean(field: Field, raw: Entry): Entry | undefined {
    if (raw.text.length > MAX_CELL_CHARACTERS)
      return this.refuse(raw, `is longer than ${MAX_CELL_CHARACTERS} characters`);
    const entry = field === 'bmc-password' ? raw : { ...raw, text: cleanText(raw.text) };
    const isExact = field === 'bmc-password' || (field === 'name' && this.sheet.isListing);
    if (field === 'gateway' && /^none$/i.test(entry.text)) return { ...entry, text: 'none' };
    if (isExact ? !entry.text : EMPTY.test(entry.text)) return undefined;
    if (REMOVE.test(entry.text)) return this.remove(field, entry);
    if (entry.type === 'error' || /^#(REF!|N\/A|VALUE!|NAME\?|#+)$/.test(entry.text))
      return this.refuse(entry, `holds the spreadsheet error ${entry.text}`);
    if (this.sheet.isGuessed && field === 'bmc-password' && /[^ -~]/.test(entry.text)) {
      const message = 'has a letter beyond ASCII, and the file does not say its encoding';
      return this.refuse(entry, message, 'Save it as "CSV UTF-8"');
    }
    return entry;
  }

  private remove(field: Field, entry: Entry): undefined {
    if (field === 'labels') return this.refuse(entry, 'does not say which labels to remove', 'Write KEY- for each');
    if (['name', 'mac', 'netmask'].includes(field)) return this.refuse(entry, 'cannot be removed by a spreadsheet');
    return void this.removed.push(field);
  }

  text(field: Field): string | undefined {
    return this.entries(field)[0]?.text;
  }

  checked(entry: Entry, schema: z.ZodType<string>): string | undefined {
    const { value, problems } = validate(schema, entry.text);
    return problems ? this.refuse(entry, problems[0]?.message ?? '') : value;
  }

  /** Octets may be padded with zeros. Where dots separate thousands, 192.168.100.101 is read as a number. */
  ip(entry: Entry): string | undefined {
    if (/^\d{7,12}$|^\d{1,3}(,\d{3}){3}$/.test(entry.text))
      return this.refuse(entry, `a spreadsheet has turned this address into the number ${entry.text}`, AS_TEXT);
    return this.checked({ ...entry, text: isIpv6(entry.text) ? entry.text : unpadOctets(entry.text) }, ipAddress);
  }

  macs(): string[] {
    const before = this.problems.length;
    const entries = this.entries('mac');
    if (entries.length === 0 && this.problems.length === before)
      this.refuse('mac', 'is empty', 'Every machine needs a MAC');
    const isFirst = ({ heading }: Entry): number => Number(/pxe|boot|primary/i.test(heading));
    return unique(entries.sort((a, b) => isFirst(b) - isFirst(a)).flatMap((entry) => this.macsIn(entry) ?? []));
  }

  private macsIn(entry: Entry): string[] | undefined {
    const text = entry.text.replace(/[\u2010-\u2015]/g, '-').replace(/^0x/i, '');
    // 5254001234E2 is a number too, so not even twelve digits can be trusted in a numeric cell.
    if (entry.type === 'number' || MAC_AS_NUMBER.test(text)) {
      const message = `a spreadsheet has turned this MAC into the number ${text}, and digits may be lost`;
      return this.refuse(entry, message, AS_TEXT);
    }
    const spellings = normalizeMac(text) ? [text] : splitList(text);
    const found = spellings.flatMap((spelling) => normalizeMac(spelling) ?? []);
    if (found.length > 0 && found.length === spellings.length) return found;
    return this.refuse(entry, `"${entry.text}" is not a MAC address such as 52:54:00:12:34:56`);
  }

  /** The address has a prefix length only if the row gives one. */
  address(): string | undefined {
    const [entry] = this.entries('address');
    if (!entry) return undefined;
    if (/^(dhcp|auto|dynamic)$/i.test(entry.text)) return this.remove('address', entry);
    const [host = '', ...own] = entry.text.split(/\s*\/\s*/);
    const ip = this.ip({ ...entry, text: host });
    const masks = [...own.map((text) => ({ ...entry, text })), ...this.entries('netmask')];
    const lengths = masks.map((mask) => {
      const text = mask.text.replace(/^.*\//, '');
      const length = wholeNumber(text) ?? prefixLengthOf(unpadOctets(text));
      if (length !== undefined && length <= (isIpv6(host) ? 128 : 32)) return length;
      return /^255[\d,]{6,}$/.test(text)
        ? void this.ip(mask)
        : this.refuse(mask, `"${mask.text}" is not a netmask such as 255.255.255.0 or a prefix length such as 24`);
    });
    if (new Set(lengths.filter((length) => length !== undefined)).size > 1)
      this.refuse('netmask', `disagrees with the prefix length in ${entry.text}`);
    return ip && (lengths[0] === undefined ? ip : `${ip}/${lengths[0]}`);
  }

  /** A 0 in the cell removes the field. */
  integer(field: Field, min: number, max: number): number | undefined {
    const [entry] = this.entries(field);
    if (!entry) return undefined;
    const value = /^(untagged|native)$/i.test(entry.text) ? 0 : wholeNumber(entry.text);
    if (value === 0) return this.remove(field, entry);
    if (value === undefined) return this.refuse(entry, `"${entry.text}" is not a whole number`);
    return value >= min && value <= max ? value : this.refuse(entry, `must be a whole number from ${min} to ${max}`);
  }

  choice(field: Field, spellings: Record<string, RegExp>): string | undefined {
    const text = this.text(field);
    const found = Object.entries(spellings).find(([, pattern]) => pattern.test(text ?? ''))?.[0];
    if (found || !text) return found ?? text;
    const hint = `To leave the column out, add --map '${this.heading(field)}=ignore'`;
    return this.refuse(field, `"${text}" is not ${Object.keys(spellings).join(' or ')}`, hint);
  }

  labels(): Record<string, string> {
    const pairs = this.entries('labels').flatMap((entry) =>
      entry.text
        .split(this.sheet.isListing ? /[|,;\s]+(?=[a-z\d][\w./-]*(?:=|-(?:[|,;\s]|$)))/i : /[|,;\n]|\s+(?=[\w./-]+=)/)
        .filter((pair) => pair.trim())
        .flatMap((pair) => {
          const [key = '', ...value] = pair.split(pair.includes('=') ? '=' : ':').map((part) => part.trim());
          if (value.length === 0 && key.endsWith('-') && LABEL_KEY.test(key))
            return this.remove(`label.${key.slice(0, -1)}`, entry) ?? [];
          return LABEL_KEY.test(key)
            ? [[key, value.join('=')]]
            : (this.refuse(entry, `"${pair.trim()}" is not a label such as rack=r1`) ?? []);
        }),
    );
    for (const { field = 'ignore' } of this.sheet.columns) {
      const value = field.startsWith('label.') && this.text(field);
      if (value) pairs.push([field.slice('label.'.length), value]);
    }
    return Object.fromEntries(pairs);
  }

  disks(): object[] | undefined {
    const [serial, wwn] = (['disk-serial', 'disk-wwn'] as const).map((field) => {
      const [entry] = this.entries(field);
      const isRounded =
        entry && (/^\d([.,]\d+)?E\+\d+$/i.test(entry.text) || (entry.type === 'number' && entry.text.length > 15));
      return isRounded
        ? this.refuse(entry, `a spreadsheet has rounded this to the number ${entry.text}`, AS_TEXT)
        : entry?.text;
    });
    const [device, ...more] = (this.text('disk')?.split(/[\s,;|]+/) ?? []).map((path) =>
      path.replace(/^(?=(sd|vd|xvd)[a-z]+$|nvme\d+n\d+$)/, '/dev/'),
    );
    if (device && ![device, ...more].every((path) => path.startsWith('/dev/')))
      return this.refuse(
        'disk',
        `"${this.text('disk')}" is not a device path such as /dev/sda`,
        `For serial numbers add --map '${this.heading('disk')}=disk-serial', or leave the column out with =ignore`,
      );
    return (device ?? serial ?? wwn) ? [{ device, serial, wwn }, ...more.map((path) => ({ device: path }))] : undefined;
  }

  bmc(): { address?: string; host?: string; username?: string; password?: string } {
    const fields = ['bmc-address', 'bmc-username', 'bmc-password'] as const;
    const before = this.problems.length;
    const [[where] = [], [username] = [], [password] = []] = fields.map((field) => this.entries(field));
    if (this.problems.length > before || this.removed.includes('bmc-address') || !(where ?? username ?? password))
      return {};
    for (const [index, entry] of [where, username, password].entries()) {
      const field = fields[index] ?? 'ignore';
      if (!entry && this.heading(field) && !this.removed.includes(field))
        this.refuse(field, 'is empty, but another BMC cell of the row is not', 'Fill in all of them, or none');
    }
    const login = { username: username?.text, password: password?.text };
    if (!where) return login;
    const host = /^[\d.,]+$/.test(where.text)
      ? this.ip(where)
      : where.text.replace(/^https:\/\/([^/]+)\/?$/, 'redfish://$1');
    const scheme = /redfish/i.test(where.heading) ? 'redfish' : 'ipmi';
    const address = host?.includes('://')
      ? host
      : `${scheme}://${host && isIpv6(host) && normalizeIp(host) ? `[${host}]` : host}`;
    return host ? { address, host: address.startsWith('ipmi') && address !== host ? host : undefined, ...login } : {};
  }
}
