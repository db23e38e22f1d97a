import { z } from 'zod';
import { anyText, flag, integer, someText } from '../../../contract/protocol/scalars.ts';
import { formatEndpoint, isIpv6, normalizeIp } from '../../../contract/schema/addresses.ts';
import { parseBmcAddress } from '../../../contract/schema/bmc.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { parse } from '../../../contract/schema/validate.ts';
import { assumed, unhonoured, unknownIn } from '../warnings.ts';
import { objectMeta, refuse } from './resource.ts';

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

/** Tinkerbell describes a BMC in two parts: a Machine with its address, and a Secret with its login. */
export interface Part {
  kind: 'Machine' | 'Secret';
  name: string;
  namespace: string;
  data: { address?: string; cipherSuite?: number; secret?: string; secretNamespace?: string; username?: string };
  secrets: { password?: string };
}

type Connection = z.output<typeof machine>['spec']['connection'];

/** Tinkerbell tries each protocol in turn. A record has one: the one that the Machine prefers, if any, or else IPMI. */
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
  const port = own || (given !== 623 && given !== 443 && given);
  const bare = host.replace(/^https?:\/\/|\/$/g, '');
  const ip = normalizeIp(bare);
  const hasPort = !ip && /[^:]:\d+$/.test(bare);
  const scheme = isRedfish ? 'redfish' : 'ipmi';
  if (port && !hasPort) return `${scheme}://${formatEndpoint({ host: bare, port })}`;
  return `${scheme}://${isIpv6(ip ?? '') ? `[${bare}]` : bare}`;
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
  ];
  if (preferredOrder?.some((name) => !(protocol === 'redfish' ? /fish/i : /ipmi/i).test(name)))
    unused.push('preferredOrder');
  const route = `the BMC is reached over ${protocol === 'redfish' ? 'Redfish' : 'IPMI'}`;
  const warnings = [
    ...unknownIn(connection, at, Object.keys(machine.shape.spec.shape.connection.shape)),
    ...unknownIn(authSecretRef, `${at}.authSecretRef`, ['name', 'namespace']),
    ...unused.map((name) => unhonoured(`${at}.providerOptions.${name}`, `${route} alone`)),
  ];
  const used = parseBmcAddress(address)?.port;
  // Kubernetes fills in 623.
  const ports = { port: port !== 623 && port, [`providerOptions.${protocol}.port`]: ownPort };
  for (const [field, given] of Object.entries(ports))
    if (given && used && given !== used) warnings.push(unhonoured(`${at}.${field}`, `${route}, on port ${used}`));
  if (protocol === 'redfish' && typeof insecureTLS === 'boolean')
    warnings.push(unhonoured(`${at}.insecureTLS`, "Ingot pins the BMC's certificate at first contact"));
  else if (insecureTLS) warnings.push(unhonoured(`${at}.insecureTLS`, `${route}, which has no TLS`));
  if (!protocolOf(connection))
    warnings.push({
      ...assumed(`${at}.providerOptions.preferredOrder`, `${route}, where Tinkerbell tries every protocol`),
      hint: 'For Redfish give [gofish]',
    });
  if (!authSecretRef?.name) warnings.push(assumed(`${at}.authSecretRef`, 'it gives the BMC no user name or password'));
  return warnings;
}

/** A Machine or a Secret, as read from a file. */
type ReadPart = { part?: Part; warnings: Problem[] };

export function readMachine(value: unknown): ReadPart {
  const read = parse(machine, value);
  const { connection } = read.spec;
  const address = addressOf(connection);
  if (!parseBmcAddress(address)) refuse('spec.connection.host', "must be the BMC's host name or IP address");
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

export function readSecret(value: unknown): ReadPart {
  const { metadata, data, stringData } = parse(secret, value);
  const { username, password } = { ...data, ...stringData };
  const { name, namespace } = metadata;
  if (username === undefined || password === undefined)
    return { warnings: [{ message: `the Secret ${name} is not a BMC's username and password, and is not imported` }] };
  const message = 'a value ends with a newline, which is kept';
  const hint = 'If that is a mistake, encode it with: echo -n';
  return {
    part: { kind: 'Secret', name, namespace: namespace ?? '', data: { username }, secrets: { password } },
    warnings: password.endsWith('\n') || username.endsWith('\n') ? [{ field: 'data', message, hint }] : [],
  };
}
