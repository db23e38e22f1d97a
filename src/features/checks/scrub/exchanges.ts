// What a report keeps of an exchange with a BMC. Whatever is not listed here is left out.

import type { BmcScheme } from '../../../contract/schema/bmc.ts';
import type { Exchange } from '../../../contract/schema/hardware-check.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import type { RawExchange } from '../../bmc/index.ts';
import type { Scrubber } from './text.ts';

type Treatment = (text: string, scrubber: Scrubber) => string;

const MAX_ITEMS = 300;
const MAX_DEPTH = 10;

const etag: Treatment = (text, scrubber) =>
  text.replace(/^(W\/)?("?)(.*?)\2$/s, (_, weak = '', quote, tag) => `${weak}${quote}${scrubber.standIn(tag)}${quote}`);

/** Each field that a driver reads must be here, or a replay fails. Flags, nulls and small numbers in them are kept. */
const FIELDS: [names: string, Treatment][] = [
  [
    `error Messages Members Members@odata.count Links ManagedBy Sessions Systems Managers Boot Actions Oem Status Parameters
     VirtualMedia EthernetInterfaces @Redfish.Settings SettingsObject ShareParameters Inserted WriteProtected Required
     PercentComplete`,
    (text, scrubber) => scrubber.standIn(text),
  ],
  [
    '@odata.id target @Redfish.ActionInfo Members@odata.nextLink @odata.nextLink',
    (text, scrubber) => scrubber.path(text),
  ],
  [
    `PowerState BootSourceOverrideEnabled BootSourceOverrideMode BootSourceOverrideTarget ResetType AllowableValues MediaTypes
     ConnectedVia TransferMethod TransferProtocolType TaskState TaskStatus State Health Target MessageId code operation`,
    (text, scrubber) => scrubber.name(text),
  ],
  ['Name Message message MessageArgs RelatedProperties power', (text, scrubber) => scrubber.message(text)],
  ['Manufacturer Model Vendor Product', (text, scrubber) => scrubber.label(text)],
  ['FirmwareVersion BiosVersion RedfishVersion', (text, scrubber) => scrubber.label(text, { isVersion: true })],
  ['MACAddress PermanentMACAddress', (text, scrubber) => scrubber.mac(text)],
  ['Image ImageName Context', (text, scrubber) => scrubber.mark(text)],
  ['@odata.etag', etag],
];
const TREATMENTS = new Map(FIELDS.flatMap(([names, treat]) => names.split(/\s+/).map((name) => [name, treat])));

const HEADERS: Record<string, Treatment> = {
  etag,
  location: (text, scrubber) => scrubber.path(text),
  'retry-after': (text) => (/^\d{1,4}$/.test(text) ? text : ''),
  // The realm is often the host's name.
  'www-authenticate': (text) => (/\bbasic\b/i.test(text) ? 'Basic' : 'Other'),
  'x-auth-token': () => 'token',
};

const IDENTIFYING = /serial|tag$|^sku$|uuid|host_?name|fqdn|key$/i;
// Such as #ComputerSystem.Reset, or #OemManager.v1_4_0.OemManager#OemManager.ImportSystemConfiguration.
const ACTION = /^#[A-Za-z]+(\.v\d+_\d+_\d+)?([.#][A-Za-z]+)+$/;

/** The values that a document itself marks as identifying, since it may repeat them in a model or a message. */
function identifiersIn(value: unknown, key = '', depth = 0): string[] {
  if (typeof value === 'string') return IDENTIFYING.test(key) && value.length > 3 && value.length < 200 ? [value] : [];
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return [];
  return Object.entries(value).flatMap(([name, each]) => identifiersIn(each, name, depth + 1));
}

function treatmentOf(key: string, parent: string): Treatment | undefined {
  const [property = '', annotation] = key.split(/(?=@(?:Redfish\.AllowableValues|Message\.ExtendedInfo)$)/);
  if (key === '@Message.ExtendedInfo' || ACTION.test(key)) return TREATMENTS.get('error');
  // A vendor's own data is left out, and its actions are kept.
  if (key === 'Oem' && parent !== 'Actions') return undefined;
  return TREATMENTS.get(annotation ? property : key);
}

function scrubJson(value: unknown, scrubber: Scrubber, key = 'error', treat = TREATMENTS.get(key), depth = 0): unknown {
  if (typeof value === 'string') return treat?.(value, scrubber);
  if (typeof value === 'number') return Number.isInteger(value) && Math.abs(value) < 1000 ? value : null;
  if (depth > MAX_DEPTH) return null;
  if (Array.isArray(value))
    return value.slice(0, MAX_ITEMS).map((item) => scrubJson(item, scrubber, key, treat, depth + 1));
  if (!isMapping(value)) return value;
  const kept = Object.entries(value).flatMap(([name, item]) => {
    const treatment = treatmentOf(name, key);
    return treatment ? [[name, scrubJson(item, scrubber, name, treatment, depth + 1)]] : [];
  });
  return Object.fromEntries(kept.slice(0, MAX_ITEMS));
}

function scrubBody(text: string, scrubber: Scrubber): unknown {
  try {
    const json: unknown = JSON.parse(text);
    if (typeof json === 'object') return scrubJson(json, scrubber.knowing(identifiersIn(json).slice(0, MAX_ITEMS)));
  } catch {
    // It is text, such as a web server's error page.
  }
  return scrubber.message(text) || undefined;
}

/** Power, boot options and Get Device ID. Other commands, such as those of a password change, hold secrets in hex. */
const IPMI_COMMAND = /^-C \d+ -L \w+ (chassis power \w+|raw 0 [89]( \d+)+|raw 6 1)$/;

function scrubIpmi({ method, path, reads, answer }: RawExchange, scrubber: Scrubber): Exchange | undefined {
  if (!IPMI_COMMAND.test(path)) return undefined;
  if (typeof answer === 'string') return { method, path, reads, answer };
  const { status, text } = answer;
  const isBytes = /^(\s+[\da-f]{2})*\s*$/.test(text);
  const body = isBytes ? text : scrubber.message(text.replace(/^(RAW RE|( [\da-f]{2})+$).*\n/gm, ''));
  return { method, path, reads, answer: { status, body } };
}

/** Undefined if none of it is kept. */
export function scrubExchange(raw: RawExchange, scheme: BmcScheme, scrubber: Scrubber): Exchange | undefined {
  if (scheme === 'ipmi') return scrubIpmi(raw, scrubber);
  const { method, answer } = raw;
  // A webhook's path is a credential.
  const path = scheme.startsWith('webhook') ? '/' : scrubber.path(raw.path);
  const reads = raw.reads || /\/Sessions\/?$/i.test(path);
  const request = { method, path, body: raw.body && scrubBody(JSON.stringify(raw.body), scrubber), reads };
  if (typeof answer === 'string') return { ...request, answer };
  const headers = Object.entries(HEADERS).flatMap(([name, treat]) => {
    const value = answer.headers?.[name];
    return value ? [[name, treat(String(value), scrubber)]] : [];
  });
  const body = scrubBody(answer.text, scrubber);
  return {
    ...request,
    answer: { status: answer.status, headers: headers.length > 0 ? Object.fromEntries(headers) : undefined, body },
  };
}
