import { unescape as decode } from 'node:querystring';
import { IngotError } from '../../contract/schema/errors.ts';

export interface DatabaseHost {
  /** A name, an address, or the directory of a unix socket. */
  host: string;
  port: number;
}

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'] as const;
export type SslMode = (typeof SSL_MODES)[number];

export interface DatabaseUrl {
  hosts: DatabaseHost[];
  sslMode: SslMode;
  /** Whether a read-only host is passed over. */
  needsWritable: boolean;
  connectSeconds: number;
  /** By libpq's names, with `user`, `password` and `dbname`. */
  parameters: Record<string, string | undefined>;
}

const DEFAULT_CONNECT_SECONDS = 10;

/** The variables that libpq reads for what the URL leaves out. */
const VARIABLES = {
  host: 'PGHOST',
  port: 'PGPORT',
  sslmode: 'PGSSLMODE',
  sslrootcert: 'PGSSLROOTCERT',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslcrl: 'PGSSLCRL',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
};
const USED = `user password dbname options application_name ssl sslpassword sslnegotiation channel_binding
  statement_timeout lock_timeout`;
/** Providers put these in their URLs. They tune what Ingot decides for itself. */
const IGNORED = `keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout client_encoding gssencmode
  load_balance_hosts sslsni sslcompression fallback_application_name uselibpqcompat`;
const PARAMETERS = new Set([...Object.keys(VARIABLES), ...`${USED} ${IGNORED}`.split(/\s+/)]);

const FORM =
  'must look like postgres://USER:PASSWORD@HOST[:PORT][,HOST[:PORT]]/DATABASE. In a password, write / as %2F, ? as %3F and # as %23';

/** No message quotes a value: in a malformed URL, any part may be a piece of the password. */
export function refuseUrl(problem: string): never {
  throw new IngotError('invalid', `DATABASE_URL ${problem}`);
}

function splitUrl(url: string): DatabaseUrl['parameters'] {
  const [, login = '', authority = '', path = '', query = ''] =
    /^postgres(?:ql)?:\/\/(?:([^/?#]*)@)?([^/?#]*)(?:\/([^?#@]*))?(?:\?([^#]*))?$/.exec(url.trim()) ?? refuseUrl(FORM);
  const [user = '', ...password] = login.split(':');
  const hosts = authority
    .split(',')
    .map((each) => /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(\d*))?$/.exec(each) ?? refuseUrl(FORM));
  const given = Object.fromEntries(new URLSearchParams(query));
  const unknown = Object.keys(given).find((name) => !PARAMETERS.has(name));
  if (unknown !== undefined) {
    // What follows a ? or an & in a password reads as a parameter's name.
    if (/@|password/i.test(query))
      refuseUrl('has a parameter that Ingot does not know. Remove it. In a password, write ? as %3F and & as %26');
    refuseUrl(`has the parameter ${unknown}, which Ingot does not know. Remove it`);
  }
  const parameters = {
    user: decode(user),
    password: decode(password.join(':')),
    dbname: decode(path),
    host: hosts.map(([, address, name]) => decode(address ?? name ?? '')).join(),
    port: hosts.some(([, , , port]) => port) ? hosts.map(([, , , port]) => port).join() : '',
    ...given,
  };
  return Object.fromEntries(Object.entries(parameters).filter(([, value]) => value));
}

function hostsOf({ host = '', port = '' }: DatabaseUrl['parameters']): DatabaseHost[] {
  const [names, ports] = [host.split(','), port.split(',')];
  if (ports.length > 1 && ports.length !== names.length) refuseUrl('must have one port, or one for each host');
  return names.map((name, at) => {
    const number = Number(ports[ports.length > 1 ? at : 0] || 5432);
    if (!Number.isInteger(number) || number < 1 || number > 65_535) refuseUrl('has a port that is not from 1 to 65535');
    return { host: name || 'localhost', port: number };
  });
}

function sslModeOf({ sslmode, ssl, sslrootcert }: DatabaseUrl['parameters']): SslMode {
  if (sslrootcert === 'system') return 'verify-full';
  // `ssl` and `no-verify` are node-postgres's words, which providers show in their URLs for Node.
  if ((sslmode ?? ssl) === 'no-verify') return 'require';
  if (!sslmode) return sslrootcert || ssl === 'true' || ssl === '1' ? 'verify-full' : 'prefer';
  return (
    SSL_MODES.find((mode) => mode === sslmode) ?? refuseUrl(`must have as its sslmode one of ${SSL_MODES.join(', ')}`)
  );
}

/** Reads a URL as libpq does (PostgreSQL's manual, "Connection URIs"). The URL class cannot read several hosts. */
export function parseDatabaseUrl(url: string, env: NodeJS.ProcessEnv = process.env): DatabaseUrl {
  const parameters = splitUrl(url);
  for (const [name, variable] of Object.entries(VARIABLES)) parameters[name] ??= env[variable] || undefined;
  const { target_session_attrs: wanted = 'any', connect_timeout: timeout = '0' } = parameters;
  if (!['any', 'read-write', 'primary'].includes(wanted))
    refuseUrl('must lead to a database that Ingot can write to. Set target_session_attrs=read-write');
  if (!/^\d{1,4}$/.test(timeout)) refuseUrl('must have a number of seconds as its connect_timeout');
  const hosts = hostsOf(parameters);
  return {
    hosts,
    sslMode: sslModeOf(parameters),
    needsWritable: wanted !== 'any' || hosts.length > 1,
    connectSeconds: Number(timeout) || DEFAULT_CONNECT_SECONDS,
    parameters,
  };
}
