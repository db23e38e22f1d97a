import type { z } from 'zod';
import { ipAddress, isIpv6, normalizeIp, normalizeMac, prefixLengthOf } from '../../contract/schema/addresses.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { LABEL_KEY } from '../../contract/schema/record.ts';
import { validate } from '../../contract/schema/validate.ts';
import type { Column, Field } from './columns.ts';
import type { Cell } from './table.ts';

const NOTHING = /^(|-+|\u2013|\u2014|n\/?a|none|null|tbd)$/i;
const REMOVE = /^\(remove\)$/i;
const MAX_CELL_CHARACTERS = 4096;
const AS_TEXT = 'Format the column as text, and type or paste it again';

/** Without a spreadsheet's ways to keep text as text, `="0012"` and `'0012`, and without invisible characters. */
const plain = (text: string): string =>
  text
    .normalize()
    .replace(/\p{Cf}/gu, '')
    .replaceAll('\u00a0', ' ')
    .trim()
    .replace(/^="(.*)"$|^'/, '$1');

/** Also as a spreadsheet may print it: `24.0` or `2.4E+01`. */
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
  /** The file is not Unicode. */
  isGuessed: boolean;
  /** `hardware list -o csv` printed it. */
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
    return void this.problems.push({
      field: typeof field === 'string' ? this.heading(field) : field.heading,
      message,
      hint,
    });
  }

  heading(wanted: Field): string | undefined {
    return this.sheet.columns.find(({ field }) => field === wanted)?.heading;
  }

  /** The cells of a field that are filled. A password is taken exactly as it is. */
  entries(wanted: Field): Entry[] {
    return this.sheet.columns.flatMap(({ field, heading }, index) => {
      const cell = this.cells[index];
      if (field !== wanted || !cell) return [];
      if (cell.text.length > MAX_CELL_CHARACTERS)
        return this.refuse({ ...cell, heading }, `is longer than ${MAX_CELL_CHARACTERS} characters`) ?? [];
      const entry = { heading, type: cell.type, text: field === 'bmc-password' ? cell.text : plain(cell.text) };
      const isExact = field === 'bmc-password' || (field === 'name' && this.sheet.isListing);
      if (field === 'gateway' && /^none$/i.test(entry.text)) return { ...entry, text: 'none' };
      if (isExact ? !entry.text : NOTHING.test(entry.text)) return [];
      if (REMOVE.test(entry.text)) return this.remove(field, entry) ?? [];
      if (cell.type === 'error' || /^#(REF!|N\/A|VALUE!|NAME\?|#+)$/.test(entry.text))
        return this.refuse(entry, `holds the spreadsheet error ${entry.text}`) ?? [];
      if (this.sheet.isGuessed && field === 'bmc-password' && /[^ -~]/.test(entry.text))
        return (
          this.refuse(
            entry,
            'has a letter beyond ASCII, and the file does not say its encoding',
            'Save it as "CSV UTF-8"',
          ) ?? []
        );
      return entry;
    });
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

  /** Spreadsheets pad octets with zeros to make them sort, and with dots as thousands read 192.168.100.101 as a number. */
  ip(entry: Entry): string | undefined {
    if (/^\d{7,12}$|^\d{1,3}(,\d{3}){3}$/.test(entry.text))
      return this.refuse(entry, `a spreadsheet has turned this address into the number ${entry.text}`, AS_TEXT);
    return this.checked(
      { ...entry, text: isIpv6(entry.text) ? entry.text : entry.text.replace(/\b0+(?=\d)/g, '') },
      ipAddress,
    );
  }

  macs(): string[] {
    const before = this.problems.length;
    const entries = this.entries('mac');
    if (entries.length === 0 && this.problems.length === before)
      this.refuse('mac', 'is empty', 'Every machine needs a MAC');
    const isFirst = ({ heading }: Entry): number => Number(/pxe|boot|primary/i.test(heading));
    const macs = entries
      .sort((a, b) => isFirst(b) - isFirst(a))
      .flatMap((entry) => {
        const text = entry.text.replace(/[\u2010-\u2015]/g, '-').replace(/^0x/i, '');
        // 5254001234E2 is a number too, so not even twelve digits can be trusted in a numeric cell.
        if (
          entry.type === 'number' ||
          /^\d([.,]\d+)?E\+\d+$|^\d[.,]\d+E\d+$|^\d{8,11}$|^\d+[.,]0+$|^\d{1,3}(,\d{3}){3}$/i.test(text)
        )
          return (
            this.refuse(
              entry,
              `a spreadsheet has turned this MAC into the number ${text}, and digits may be lost`,
              AS_TEXT,
            ) ?? []
          );
        const spellings = normalizeMac(text) ? [text] : text.split(/[\s,;|]+/).filter(Boolean);
        const found = spellings.flatMap((spelling) => normalizeMac(spelling) ?? []);
        return found.length > 0 && found.length === spellings.length
          ? found
          : (this.refuse(entry, `"${entry.text}" is not a MAC address such as 52:54:00:12:34:56`) ?? []);
      });
    return [...new Set(macs)];
  }

  /** With no prefix length if the row gives none. */
  address(): string | undefined {
    const [entry] = this.entries('address');
    if (!entry) return undefined;
    if (/^(dhcp|auto|dynamic)$/i.test(entry.text)) return this.remove('address', entry);
    const [host = '', ...own] = entry.text.split(/\s*\/\s*/);
    const ip = this.ip({ ...entry, text: host });
    const masks = [...own.map((text) => ({ ...entry, text })), ...this.entries('netmask')];
    const lengths = masks.map((mask) => {
      const text = mask.text.replace(/^.*\//, '');
      const length = wholeNumber(text) ?? prefixLengthOf(text.replace(/\b0+(?=\d)/g, ''));
      if (length !== undefined && length <= (isIpv6(host) ? 128 : 32)) return length;
      return /^255[\d,]{6,}$/.test(text)
        ? void this.ip(mask)
        : this.refuse(mask, `"${mask.text}" is not a netmask such as 255.255.255.0 or a prefix length such as 24`);
    });
    if (new Set(lengths.filter((length) => length !== undefined)).size > 1)
      this.refuse('netmask', `disagrees with the prefix length in ${entry.text}`);
    return ip && (lengths[0] === undefined ? ip : `${ip}/${lengths[0]}`);
  }

  /** 0 means none. */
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
    return (
      found ??
      (text &&
        this.refuse(
          field,
          `"${text}" is not ${Object.keys(spellings).join(' or ')}`,
          `To leave the column out, add --map '${this.heading(field)}=ignore'`,
        ))
    );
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
