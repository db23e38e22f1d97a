import type { z } from 'zod';
import type { SourceDocument } from '../../records/files/origin.ts';
import { ipAddress, isIpv6, normalizeIp, normalizeMac, prefixLengthOf } from '../../schema/addresses.ts';
import type { Problem } from '../../schema/errors.ts';
import type { NetworkInterface } from '../../schema/interfaces.ts';
import { API_VERSION, LABEL_KEY, recordName } from '../../schema/record.ts';
import { asStored } from '../../schema/stored.ts';
import { validate } from '../../schema/validate.ts';
import type { Column, Field } from './columns.ts';
import type { Cell, TableRow } from './table.ts';
import { onVlan } from './vlan.ts';

const NOTHING = /^(|-+|\u2013|\u2014|n\/?a|none|null|tbd)$/i;
const LONGEST_CELL = 4096;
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

class RowReader {
  readonly problems: Problem[] = [];

  constructor(
    private readonly columns: Column[],
    private readonly cells: Cell[],
    private readonly isGuessed: boolean,
  ) {}

  refuse(field: Field | Entry, message: string, hint?: string): undefined {
    return void this.problems.push({
      field: typeof field === 'string' ? this.heading(field) : field.heading,
      message,
      hint,
    });
  }

  heading(wanted: Field): string | undefined {
    return this.columns.find(({ field }) => field === wanted)?.heading;
  }

  /** The cells of a field that are filled. A password is taken exactly as it is. */
  entries(wanted: Field): Entry[] {
    return this.columns.flatMap(({ field, heading }, index) => {
      const cell = this.cells[index];
      if (field !== wanted || !cell) return [];
      if (cell.text.length > LONGEST_CELL)
        return this.refuse({ ...cell, heading }, `is longer than ${LONGEST_CELL} characters`) ?? [];
      const entry = { heading, type: cell.type, text: field === 'bmc-password' ? cell.text : plain(cell.text) };
      if (field === 'bmc-password' ? !entry.text : NOTHING.test(entry.text)) return [];
      if (cell.type === 'error' || /^#(REF!|N\/A|VALUE!|NAME\?|#+)$/.test(entry.text))
        return this.refuse(entry, `holds the spreadsheet error ${entry.text}`) ?? [];
      if (this.isGuessed && field === 'bmc-password' && /[^ -~]/.test(entry.text))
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
    if (!entry || /^(dhcp|auto|dynamic)$/i.test(entry.text)) return undefined;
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

  integer(field: Field): number | undefined {
    const text = this.text(field);
    if (text === undefined || /^(untagged|native)$/i.test(text)) return undefined;
    return (wholeNumber(text) ?? this.refuse(field, `"${text}" is not a whole number`)) || undefined;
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
        .split(/[|,;\n]|\s+(?=[\w./-]+=)/)
        .filter((pair) => pair.trim())
        .flatMap((pair) => {
          const [key = '', ...value] = pair.split(pair.includes('=') ? '=' : ':').map((part) => part.trim());
          return LABEL_KEY.test(key)
            ? [[key, value.join('=')]]
            : (this.refuse(entry, `"${pair.trim()}" is not a label such as rack=r1`) ?? []);
        }),
    );
    for (const { field = 'ignore' } of this.columns) {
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

  bmc(): { address: string } | undefined {
    const fields = ['bmc-address', 'bmc-username', 'bmc-password'] as const;
    const before = this.problems.length;
    const [[where] = [], [username] = [], [password] = []] = fields.map((field) => this.entries(field));
    if (this.problems.length > before || !(where ?? username ?? password)) return undefined;
    for (const [index, entry] of [where, username, password].entries()) {
      const field = fields[index] ?? 'ignore';
      if (!entry && this.heading(field))
        this.refuse(field, 'is empty, but another BMC cell of the row is not', 'Fill in all of them, or none');
    }
    if (!where) return undefined;
    const host = /^[\d.,]+$/.test(where.text)
      ? this.ip(where)
      : where.text.replace(/^https:\/\/([^/]+)\/?$/, 'redfish://$1');
    const scheme = /redfish/i.test(where.heading) ? 'redfish' : 'ipmi';
    const address = host?.includes('://')
      ? host
      : `${scheme}://${host && isIpv6(host) && normalizeIp(host) ? `[${host}]` : host}`;
    return host ? { address, ...{ username: username?.text, password: password?.text } } : undefined;
  }
}

export interface InventoryRow extends SourceDocument {
  problems: Problem[];
  /** What no other row may have, by its column. */
  unique: [heading: string | undefined, value: string][];
}

/** A row as a Hardware document. Its problems name the columns. */
export function readRow(
  columns: Column[],
  { line, cells }: TableRow,
  file: string | undefined,
  isGuessed: boolean,
): InventoryRow {
  const row = new RowReader(columns, cells, isGuessed);
  const [mac, ...otherMacs] = row.macs();
  const labels = row.labels();
  const [hostname] = row.entries('hostname');
  const [named = hostname] = row.entries('name');
  const nameHeading = named?.heading ?? row.heading('name') ?? row.heading('hostname');
  if (!named && nameHeading) row.problems.push({ field: nameHeading, message: 'is empty' });
  const name = named ? row.checked(named, recordName) : (labels.serial?.toLowerCase() ?? mac?.replaceAll(':', '-'));

  const address = row.address();
  const [gateway] = row.entries('gateway').map((entry) => row.ip(entry));
  const nameservers = row.entries('nameservers').flatMap((entry) =>
    entry.text
      .split(/[\s,;|]+/)
      .filter(Boolean)
      .flatMap((text) => row.ip({ ...entry, text }) ?? []),
  );
  const port: NetworkInterface = {
    mac,
    address,
    gateway: address && gateway,
    nameservers: nameservers.length > 0 ? nameservers : undefined,
    mtu: row.integer('mtu'),
  };
  const vlan = row.integer('vlan');
  const bmc = row.bmc();
  const spec = {
    arch: row.choice('arch', { x86_64: /^(x86([-_ ]?64)?|amd64|x64)$/i, aarch64: /^(aarch64|arm(64)?)$/i }),
    firmware: row.choice('firmware', { uefi: /^u?efi$/i, bios: /^(bios|legacy( bios)?)$/i }),
    hostname: hostname && hostname.text !== name ? hostname.text : undefined,
    interfaces: [...(vlan ? onVlan(port, vlan, 0) : [port]), ...otherMacs.map((other) => ({ mac: other }))],
    disks: row.disks(),
    bmc,
    netboot: vlan ? { vlan } : undefined,
  };
  if (cells.slice(columns.length).some(({ text }) => text.trim()))
    row.problems.unshift({
      message: `the row has ${cells.length} cells, and the header ${columns.length}`,
      hint: 'Put quotes around a cell that holds the separator',
    });

  const carrier = `spec.interfaces[${vlan ? 1 : 0}]`;
  const sources: Record<string, Field> = {
    'metadata.labels': 'labels',
    'spec.hostname': 'hostname',
    'spec.interfaces': 'mac',
    [`${carrier}.address`]: 'address',
    [`${carrier}.vlan`]: 'vlan',
    'spec.interfaces[0].mtu': 'mtu',
    'spec.netboot': 'vlan',
    'spec.bmc': 'bmc-address',
  };
  const fields = {
    'metadata.name': nameHeading ?? '',
    ...Object.fromEntries(Object.entries(sources).map(([field, column]) => [field, row.heading(column) ?? ''])),
  };
  const unique: [string | undefined, string | undefined][] = [
    [nameHeading, name],
    ...[mac, ...otherMacs].map((each): [string | undefined, string | undefined] => [row.heading('mac'), each]),
    [row.heading('address'), address?.split('/')[0]],
    [row.heading('bmc-address'), bmc?.address],
  ];
  return {
    value: asStored({ apiVersion: API_VERSION, kind: 'Hardware', metadata: { name, labels }, spec }),
    origin: { file, fields, lines: Object.fromEntries(['', ...Object.keys(fields)].map((field) => [field, line])) },
    headings: columns.map(({ heading }) => heading),
    problems: row.problems,
    unique: unique.filter((pair): pair is [string | undefined, string] => pair[1] !== undefined),
  };
}
