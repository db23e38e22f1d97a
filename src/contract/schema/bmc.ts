import { z } from 'zod';
import { bootDevice, powerOperation } from '../protocol/actions/power.ts';
import { flag, integer, someText, text } from '../protocol/scalars.ts';
import { timestamp } from './record.ts';
import { secretReference } from './secret.ts';

/**
 * Each scheme needs a driver in features/bmc/drivers/index.ts. `form` is for the docs and for errors. With `choosesBoot`
 * the driver has `setBoot`. With `wakeOnly` it can only switch a machine on, and cannot read its power. Two
 * machines may have the same address only with `shared`, which is for drivers whose every request names the machine.
 */
const SCHEMES = {
  ipmi: { port: 623, form: 'HOST[:PORT]', choosesBoot: true },
  redfish: { port: 443, form: 'HOST[:PORT][/redfish/v1/Systems/ID]', choosesBoot: true },
  'redfish+http': { port: 80, form: 'HOST[:PORT][/redfish/v1/Systems/ID]', choosesBoot: true },
  'webhook+https': { port: 443, form: 'HOST/PATH', choosesBoot: false, shared: true },
  'webhook+http': { port: 80, form: 'HOST/PATH', choosesBoot: false, shared: true },
  wol: { port: 9, form: 'BROADCAST', choosesBoot: false, wakeOnly: true, shared: true },
} as const;
export type BmcSchemes = typeof SCHEMES;

export type BmcScheme = keyof BmcSchemes;

const FORMS = Object.entries(SCHEMES)
  .map(([scheme, { form }]) => `${scheme}://${form}`)
  .join(', ');

export interface BmcAddress {
  scheme: BmcScheme;
  /** An IPv6 address has no brackets. */
  host: string;
  port: number;
  /** With the query. */
  path: string;
}

export function parseBmcAddress(address: string): BmcAddress | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  const scheme = url?.protocol.slice(0, -1) as BmcScheme;
  if (!url || !Object.hasOwn(SCHEMES, scheme) || url.username || url.password) return undefined;
  if (!/^(\w[\w.-]*|\[[\da-f:.]+\])$/i.test(url.hostname)) return undefined;
  const path = url.pathname + url.search;
  if (path.length > 1 && !SCHEMES[scheme].form.includes('/')) return undefined;
  const host = url.hostname.replace(/^\[|\]$/g, '').toLowerCase();
  return { scheme, host, port: Number(url.port) || SCHEMES[scheme].port, path };
}

/** Whether the BMC can choose the next boot device. If not, the machine must always try the network first. */
export function choosesBoot(bmc: { address: string } | undefined): boolean {
  const address = bmc && parseBmcAddress(bmc.address);
  return address !== undefined && SCHEMES[address.scheme].choosesBoot;
}

/** The parsed address, unless several machines may have it. */
export function exclusiveBmcAddress(address: string | null | undefined): BmcAddress | undefined {
  const parsed = address ? parseBmcAddress(address) : undefined;
  return parsed && !('shared' in SCHEMES[parsed.scheme]) ? parsed : undefined;
}

/** Whether the BMC can read the power and cut it. Wake-on-LAN can do neither. */
export function canCutPower(bmc: { address: string } | undefined): boolean {
  const address = bmc && parseBmcAddress(bmc.address);
  return address !== undefined && !('wakeOnly' in SCHEMES[address.scheme]);
}

export const bmcAddress = text(
  z.string().max(2000).refine(parseBmcAddress, `must be one of ${FORMS}, with no password in it`),
);

/** The bytes of an IPMI Kg key, which is text, or `0x` and hex. The BMC fills a short key with zeros. */
export function kgKeyBytes(key: string): number[] {
  const hex = /^0x((?:[\da-f]{2})+)$/i.exec(key)?.[1]?.match(/../g);
  const bytes = hex?.map((byte) => Number.parseInt(byte, 16)) ?? [...new TextEncoder().encode(key)];
  return bytes.slice(0, bytes.findLastIndex(Boolean) + 1);
}

const kgKey = text(
  z
    .string()
    .min(1, 'must not be empty')
    .refine((key) => kgKeyBytes(key).length <= 20, 'must be at most 20 bytes: text, or 0x and up to 40 hex digits')
    // ipmitool takes such a key only on its command line, where every user of the host could read it.
    .refine((key) => !kgKeyBytes(key).includes(0), 'can have the byte 00 only at its end. Give the BMC another key'),
);

export const bmcSchema = z
  .strictObject({
    address: bmcAddress.describe(`One of ${FORMS}. The +http schemes do without TLS.`),
    username: someText.optional(),
    password: z
      .union([someText, secretReference], 'must be a text, or {secret: NAME, key: KEY}')
      .optional()
      .describe('A write-only text, or `{secret, key}` to use a Secret. If absent, the stored password stays.'),
    cipherSuite: integer(1, 17).optional().describe('For IPMI. By default 17 and then 3 are tried.'),
    privilege: z
      .enum(['administrator', 'operator'])
      .optional()
      .describe('For IPMI. By default `administrator` is tried, and then `operator`.'),
    kgKey: kgKey
      .optional()
      .describe("For IPMI: the BMC's Kg key, as text or as `0x` and hex. Write-only. If absent, the stored key stays."),
    tls: z
      .strictObject({
        fingerprint: text(
          z.string().regex(/^([\da-f]{2}:?){32}$/i, "must be the certificate's SHA-256, in hex"),
        ).optional(),
        ca: z.string().includes('-----BEGIN CERTIFICATE-----', 'must be a certificate in PEM form').optional(),
      })
      .refine(({ fingerprint, ca }) => Boolean(fingerprint) !== Boolean(ca), 'takes one of fingerprint and ca')
      .optional()
      .describe(
        "By default Redfish's certificate is pinned at first contact, and a webhook's must be from a public CA.",
      ),
  })
  .refine(
    ({ address, password = '' }) =>
      !/^ipmi/i.test(address) || typeof password !== 'string' || new TextEncoder().encode(password).length <= 20,
    { path: ['password'], error: 'must be at most 20 bytes, which is the limit of IPMI' },
  );
export type BmcSpec = z.output<typeof bmcSchema>;

export const powerState = z.enum(['on', 'off', 'changing', 'unknown']);
export type PowerState = z.output<typeof powerState>;

export const bmcTrouble = z.enum(['unreachable', 'wrong-password', 'certificate', 'refused', 'busy', 'not-applied']);
export type BmcErrorCode = z.output<typeof bmcTrouble>;

export const powerStatusSchema = z.object({
  state: powerState,
  at: timestamp.describe('When the BMC was last asked.'),
  trouble: bmcTrouble.optional(),
  message: z.string().optional(),
  failure: z.string().optional().describe('Why the last power request failed, until a later one succeeds.'),
  cipherSuite: z.number().optional().describe('The IPMI cipher suite that worked.'),
  privilege: z.string().optional().describe('The IPMI privilege level that worked, if it is not `administrator`.'),
  tls: z.enum(['modern', 'old']).optional().describe('`old` if it speaks only TLS that is no longer considered safe.'),
  fingerprint: z.string().optional().describe('Of the certificate that was pinned at first contact.'),
});

export const powerOptions = z.strictObject({
  operation: z
    .enum([...powerOperation.options, 'auto'])
    .describe('`auto` sends no command, and returns the machine to automatic power control.'),
  boot: bootDevice.optional().describe('With `on` or `cycle`: the device to boot from, once.'),
});
export type PowerOptions = z.output<typeof powerOptions>;

export const powerRequestSchema = z.object({
  id: z.string(),
  operation: z.string(),
  state: z.enum(['pending', 'done', 'failed']),
  message: z.string(),
});
export type PowerRequestView = z.output<typeof powerRequestSchema>;

export const powerResultsSchema = z.object({
  batch: z.number().describe('For `GET /power-batches/{batch}`. It is also the id of the audit entry.'),
  items: z.array(powerRequestSchema.extend({ name: z.string(), hardwareId: z.string() })),
});
export type PowerResults = z.output<typeof powerResultsSchema>;

export const checkOptions = z.strictObject({
  retryLogin: flag.optional().describe('Try the password again although the BMC has refused it twice.'),
  trustCertificate: flag.optional().describe('Pin the certificate that the BMC shows now, in place of the first one.'),
});
export type CheckOptions = z.output<typeof checkOptions>;

export const passwordChange = z.strictObject({ password: someText.describe('The new password.') });

export const bmcCheckSchema = z.object({
  name: z.string(),
  address: z.string().optional(),
  result: z.enum(['ok', 'no-bmc', ...bmcTrouble.options]),
  power: powerState,
  message: z.string().optional(),
});
export type BmcCheck = z.output<typeof bmcCheckSchema>;
