import { z } from 'zod';
import { anyText, flag, integer, someText } from '../../../contract/protocol/scalars.ts';
import { formatEndpoint, isIpv6, normalizeIp } from '../../../contract/schema/addresses.ts';
import type { ApplyResult } from '../../../contract/schema/apply.ts';
import { parseBmcAddress } from '../../../contract/schema/bmc.ts';
import type { Change } from '../../../contract/schema/change.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import { valueAt } from '../../../contract/schema/private-fields.ts';
import { API_VERSION, MASK } from '../../../contract/schema/record.ts';
import { validate } from '../../../contract/schema/validate.ts';
import { findHardware, type HardwareFilter } from '../../../features/hardware/index.ts';
import type { Controller } from '../../../platform/controller/controller.ts';
import type { Queryable, Transaction } from '../../../platform/db/database.ts';
import { sameSecrets } from '../../../platform/db/sealing.ts';
import type { SourceDocument } from '../../../platform/records/files/origin.ts';
import type { Resource } from '../hardware/resource.ts';
import { assumed, unhonoured, unknownIn } from '../warnings.ts';
import { objectMeta, remark, SOURCE } from './resource.ts';

const port = integer(0, 65535).nullish();
const machine = z.looseObject({
  metadata: objectMeta,
  spec: z.looseObject({
    connection: z.looseObject({
      host: someText,
      port,
      insecureTLS: flag.nullish(),
      authSecretRef: z.looseObject({ name: anyText.nullish(), namespace: anyText.nullish() }).nullish(),
      providerOptions: z
        .looseObject({
          preferredOrder: z.array(anyText).nullish(),
          redfish: z.looseObject({ port }).nullish(),
          ipmitool: z.looseObject({ port, cipherSuite: integer(1, 17).nullish() }).nullish(),
        })
        .nullish(),
    }),
  }),
});

const login = <S extends z.ZodType>(value: S) =>
  z.looseObject({ username: value.optional(), password: value.optional() }).nullish();
const decoded = anyText
  .transform((text) => text.replace(/\s/g, ''))
  .pipe(z.base64('is not base64'))
  .transform((text) => Buffer.from(text, 'base64').toString());
const secret = z.looseObject({ metadata: objectMeta, data: login(decoded), stringData: login(anyText) });

interface Part {
  kind: 'Machine' | 'Secret';
  name: string;
  namespace: string;
  data: { address?: string; cipherSuite?: number; secret?: string; secretNamespace?: string; username?: string };
  secrets: { password?: string };
}

type Connection = z.output<typeof machine>['spec']['connection'];

/** Tinkerbell tries each protocol in turn. A record names one: Redfish if the Machine leans to it, or else IPMI. */
function protocolOf({ host, port, providerOptions: options }: Connection): 'redfish' | 'ipmitool' | undefined {
  const preferred = options?.preferredOrder?.find((provider) => /ipmi|fish|dell|supermicro|openbmc/i.test(provider));
  if (preferred) return /ipmi/i.test(preferred) ? 'ipmitool' : 'redfish';
  if (options?.redfish) return 'redfish';
  if (options?.ipmitool) return 'ipmitool';
  return port === 443 || host.startsWith('https:') ? 'redfish' : undefined;
}

function addressOf(connection: Connection): string {
  const { host, port: given, providerOptions: options } = connection;
  const isRedfish = protocolOf(connection) === 'redfish';
  const own = isRedfish ? options?.redfish?.port : options?.ipmitool?.port;
  const number = own || (given !== 623 && given !== 443 && given) || undefined;
  const bare = host.replace(/^https?:\/\/|\/$/g, '');
  const place =
    number && !/[^:]:\d+$/.test(normalizeIp(bare) ? '' : bare)
      ? formatEndpoint({ host: bare, port: number })
      : isIpv6(normalizeIp(bare) ?? '')
        ? `[${bare}]`
        : bare;
  return `${isRedfish ? 'redfish' : 'ipmi'}://${place}`;
}

function connectionWarnings(connection: Connection, address: string): Problem[] {
  const at = 'spec.connection';
  const { port, insecureTLS, authSecretRef, providerOptions } = connection;
  const protocol = protocolOf(connection) ?? 'ipmitool';
  const { preferredOrder, [protocol]: chosen, ...others } = providerOptions ?? {};
  const { port: ownPort, ...settings } = chosen ?? {};
  const unused = [
    ...Object.keys(others),
    ...Object.keys(settings).flatMap((key) => (key === 'cipherSuite' ? [] : `${protocol}.${key}`)),
    ...(preferredOrder?.some((name) => !name.match(protocol === 'redfish' ? /fish/i : /ipmi/i))
      ? ['preferredOrder']
      : []),
  ];
  const way = `the BMC is reached over ${protocol === 'redfish' ? 'Redfish' : 'IPMI'}`;
  const warnings = [
    ...unknownIn(connection, at, Object.keys(machine.shape.spec.shape.connection.shape)),
    ...unknownIn(authSecretRef, `${at}.authSecretRef`, ['name', 'namespace']),
    ...unused.map((name) => unhonoured(`${at}.providerOptions.${name}`, `${way} alone`)),
  ];
  const used = parseBmcAddress(address)?.port;
  // Kubernetes fills in 623.
  for (const [field, given] of Object.entries({
    port: port !== 623 && port,
    [`providerOptions.${protocol}.port`]: ownPort,
  }))
    if (given && used && given !== used) warnings.push(unhonoured(`${at}.${field}`, `${way}, on port ${used}`));
  if (protocol === 'redfish' && typeof insecureTLS === 'boolean')
    warnings.push(unhonoured(`${at}.insecureTLS`, "Ingot pins the BMC's certificate at first contact"));
  else if (insecureTLS) warnings.push(unhonoured(`${at}.insecureTLS`, `${way}, which has no TLS`));
  if (!protocolOf(connection))
    warnings.push({
      ...assumed(`${at}.providerOptions.preferredOrder`, `${way}, where Tinkerbell tries every protocol`),
      hint: 'For Redfish give [gofish]',
    });
  if (!authSecretRef?.name) warnings.push(assumed(`${at}.authSecretRef`, 'it gives the BMC no user name or password'));
  return warnings;
}

function readMachine(value: unknown): { part?: Part; problems?: Problem[]; warnings?: Problem[] } {
  const { value: read, problems } = validate(machine, value);
  if (problems) return { problems };
  const { connection } = read.spec;
  const address = addressOf(connection);
  if (!parseBmcAddress(address))
    return { problems: [{ field: 'spec.connection.host', message: "must be the BMC's host name or IP address" }] };
  const warnings = [...unknownIn(read.spec, 'spec', ['connection']), ...connectionWarnings(connection, address)];
  const namespace = read.metadata.namespace ?? '';
  const data = {
    address,
    cipherSuite: connection.providerOptions?.ipmitool?.cipherSuite ?? undefined,
    secret: connection.authSecretRef?.name ?? undefined,
    secretNamespace: connection.authSecretRef?.namespace ?? namespace,
  };
  return { part: { kind: 'Machine', name: read.metadata.name, namespace, data, secrets: {} }, warnings };
}

function readSecret(value: unknown): ReturnType<typeof readMachine> {
  const { value: read, problems } = validate(secret, value);
  if (problems) return { problems };
  const { username, password } = { ...read.data, ...read.stringData };
  const { name, namespace } = read.metadata;
  if (username === undefined || password === undefined)
    return { warnings: [{ message: `the Secret ${name} is not a BMC's username and password, and is not imported` }] };
  const warnings =
    /\n$/.test(password) || /\n$/.test(username)
      ? [
          {
            field: 'data',
            message: 'a value ends with a newline, which is kept',
            hint: 'If that is a slip, encode it with: echo -n',
          },
        ]
      : [];
  return {
    part: { kind: 'Secret', name, namespace: namespace ?? '', data: { username }, secrets: { password } },
    warnings,
  };
}

function changesOf(before: object = {}, after: object = {}): Change[] {
  return Object.keys({ ...before, ...after })
    .map((field) => ({ field, old: Reflect.get(before, field), new: Reflect.get(after, field) }))
    .filter((change) => change.old !== change.new);
}

const BMC_REF = ['tinkerbell', 'spec', 'bmcRef', 'name'];
const referringTo = (machines: { name: string }[]): HardwareFilter => ({
  spec: { path: BMC_REF, values: machines.map(({ name }) => name) },
});

/** The Machines and Secrets that have been applied so far, which together give Hardware its `bmc`. */
export class BmcParts {
  readonly items: ApplyResult['items'] = [];

  /** Those that this request has stored, as they were before it. */
  private readonly earlier = new Map<string, Part | undefined>();

  constructor(private readonly tx: Transaction) {}

  async store(source: SourceDocument, kind: Part['kind']): Promise<SourceDocument> {
    const { part, ...findings } = (kind === 'Machine' ? readMachine : readSecret)(source.value);
    if (!part) return remark(source, findings);
    const { name, namespace, data, secrets } = part;
    const key = [kind, name, namespace];
    const [before] = await this.tx.query<Part>(
      'select data, secrets from tinkerbell_bmc_parts where (kind, name, namespace) = ($1, $2, $3)',
      key,
    );
    if (!this.earlier.has(String(key))) this.earlier.set(String(key), before);
    const diff: Change[] = changesOf(before?.data, data);
    if (kind === 'Secret' && !(before && sameSecrets(before.secrets, secrets)))
      diff.push({ field: 'password', old: before && MASK, new: MASK });
    await this.tx.query(
      `insert into tinkerbell_bmc_parts (kind, name, namespace, data, secrets) values ($1, $2, $3, $4, $5)
       on conflict (kind, name, namespace) do update set (data, secrets, updated_at) = (excluded.data, excluded.secrets, now())`,
      [...key, JSON.stringify(data), JSON.stringify(this.tx.seal(secrets))],
    );
    this.items.push({
      kind,
      name,
      id: `${namespace}/${name}`,
      revision: 1,
      result: !before ? 'created' : diff.length > 0 ? 'updated' : 'unchanged',
      diff: diff.length > 0 ? diff : undefined,
    });
    return remark(source, findings);
  }

  /** A file that names no namespace fits any, as it would under `kubectl -n`, as long as only one has the name. */
  private async find(
    kind: Part['kind'],
    name: string,
    namespace: string,
    asBefore: boolean,
  ): Promise<Part | undefined> {
    const [first, rival] = await this.tx.query<Part>(
      `select * from tinkerbell_bmc_parts where kind = $1 and name = $2 and ($3 = '' or namespace in ($3, ''))
       order by namespace = $3 desc limit 2`,
      [kind, name, namespace],
    );
    if (rival && first?.namespace !== namespace) return undefined;
    const key = String([kind, name, first?.namespace]);
    return asBefore && this.earlier.has(key) ? this.earlier.get(key) : first;
  }

  async resolve(
    { metadata, spec }: Resource,
    asBefore = false,
  ): Promise<{ bmc?: HardwareSpec['bmc']; waitsFor?: string }> {
    const name = String(spec.bmcRef?.name);
    const { data: { address, cipherSuite, secret: secretName, secretNamespace = '' } = {} } =
      (await this.find('Machine', name, metadata?.namespace ?? '', asBefore)) ?? {};
    if (!address) return { waitsFor: `the Machine ${name}` };
    const found = secretName ? await this.find('Secret', secretName, secretNamespace, asBefore) : undefined;
    if (secretName && !found) return { waitsFor: `the Secret ${secretName}` };
    return {
      bmc: {
        address,
        cipherSuite,
        username: found?.data.username || undefined,
        password: found?.secrets.password || undefined,
      },
    };
  }

  /** The stored Hardware whose BMC the parts of this request have changed. Each document names those changes alone. */
  async dependents(except: Set<unknown>): Promise<SourceDocument[]> {
    const changed = (kind: string): string[] =>
      this.items.filter((item) => item.kind === kind && item.result !== 'unchanged').map(({ name }) => name);
    if (this.items.length === 0) return [];
    const machines = await this.tx.query<{ name: string }>(
      "select name from tinkerbell_bmc_parts where kind = 'Machine' and (name = any($1) or data->>'secret' = any($2))",
      [changed('Machine'), changed('Secret')],
    );
    const rows = await findHardware(this.tx, referringTo(machines), { lock: true });
    const documents: SourceDocument[] = [];
    for (const { name, spec } of rows.filter((row) => !except.has(row.name))) {
      const resource = spec.tinkerbell as unknown as Resource;
      const { bmc } = await this.resolve(resource);
      const { bmc: before } = spec.bmc ? await this.resolve(resource, true) : {};
      const changes = bmc ? changesOf(before, bmc).map((change) => [change.field, change.new ?? null]) : [];
      if (changes.length === 0) continue;
      documents.push({
        value: {
          apiVersion: API_VERSION,
          kind: 'Hardware',
          metadata: { name },
          spec: { bmc: Object.fromEntries(changes) },
        },
        origin: { file: `hardware ${name}`, lines: {} },
        source: SOURCE,
        partial: true,
      });
    }
    return documents;
  }

  /** No password is kept for ever on behalf of a machine that is gone, or never came. */
  static async prune(db: Queryable): Promise<void> {
    const machines = await db.query<{ name: string }>("select name from tinkerbell_bmc_parts where kind = 'Machine'");
    const referred = (await findHardware(db, referringTo(machines))).map(({ spec }) => valueAt(spec, BMC_REF));
    await db.query(
      `with used as (select * from tinkerbell_bmc_parts where kind = 'Machine' and name = any($1))
       delete from tinkerbell_bmc_parts p where updated_at < now() - interval '7 days' and not exists (
         select from used where p.name = case p.kind when 'Machine' then used.name else used.data->>'secret' end)`,
      [referred],
    );
  }
}

export function bmcPartsController(db: Queryable): Controller {
  return { name: "delete Tinkerbell's unused BMC logins", everyMs: 3_600_000, run: () => BmcParts.prune(db) };
}
