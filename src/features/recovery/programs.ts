import { spawn, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Connection } from '../../platform/db/connection.ts';
import { TryAgainLater } from '../../platform/db/errors.ts';

const SYSTEM_ROOTS = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt'];
/** If this process is killed, Linux interrupts the program, which then cancels its statement and frees its locks. */
const TIED = ['setpriv', '--pdeathsig=INT', '--'];
const NOT_FOUND = 127;

let canTie: boolean | undefined;

export interface Started {
  input: Writable;
  output: Readable;
  /** Rejects with the program's error output. */
  ended: Promise<void>;
}

function start(
  path: string,
  debianPackage: string,
  args: string[],
  env?: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Started {
  const name = basename(path);
  // Enterprise Linux 8 has a setpriv without that option.
  canTie ??= spawnSync('env', [...TIED, 'true']).status === 0;
  const [program = path, ...rest] = [...(canTie ? TIED : []), path, ...args];
  const child = spawn(program, rest, { env: { ...process.env, ...env }, signal });
  const stderr = text(child.stderr);
  child.stdin.on('error', () => undefined);
  const ended = new Promise<void>((resolve, reject) => {
    const missing = new IngotError('failed', `cannot run ${name}. Install the package ${debianPackage}`);
    child.once('error', () => reject(signal?.reason ?? missing));
    child.once('close', (status) => {
      if (status === 0) resolve();
      else if (status === NOT_FOUND) reject(missing);
      else void stderr.then((cause) => reject(new IngotError('failed', cause.trim() || `${name} was stopped`)));
    });
  });
  // The caller may be waiting for another program when this one fails.
  ended.catch(() => undefined);
  return { input: child.stdin, output: child.stdout, ended };
}

export function tar(...args: string[]): Started {
  return start('tar', 'tar', ['--force-local', ...args], { LC_ALL: 'C' });
}

/** libpq's "keyword/value" form of the route that `client` took, so that both reach the same host. */
function connectionString({ route, user, database }: Connection): string {
  const { parameters, sslMode, connectSeconds, needsWritable } = route.url;
  const { options, sslcert, sslkey, sslcrl, sslpassword, channel_binding } = parameters;
  // Before version 16, libpq does not know the system's authorities.
  const usesPublicRoots = route.tls !== false && route.tls.rejectUnauthorized && !route.tls.ca;
  const settings = {
    ...{ host: route.host, port: route.port, user, dbname: database },
    ...{ options, sslcert, sslkey, sslcrl, sslpassword, channel_binding },
    sslmode: usesPublicRoots ? 'verify-full' : sslMode,
    sslrootcert: usesPublicRoots ? SYSTEM_ROOTS.find(existsSync) : parameters.sslrootcert,
    connect_timeout: connectSeconds,
    target_session_attrs: needsWritable ? 'read-write' : 'any',
  };
  return Object.entries(settings)
    .flatMap(([name, value]) => (value ? `${name}='${String(value).replace(/['\\]/g, '\\$&')}'` : []))
    .join(' ');
}

/**
 * Starts a PostgreSQL client, of the server's own version if installed. It goes where `client` went, and is stopped if
 * `client` loses the database. A password is passed in the environment.
 */
export function postgresClient(name: string, majorVersion: number, args: string[], client?: Connection): Started {
  const own = [`/usr/lib/postgresql/${majorVersion}/bin/${name}`, `/usr/pgsql-${majorVersion}/bin/${name}`];
  const path = own.find(existsSync) ?? name;
  const debianPackage = `postgresql-client-${majorVersion}`;
  if (!client) return start(path, debianPackage, args);
  const { password } = client.route.url.parameters;
  const lost = new AbortController();
  client.once('error', (error) => lost.abort(new TryAgainLater(`lost the database: ${error.message}. Try again`)));
  const login = ['--no-password', `--dbname=${connectionString(client)}`];
  return start(path, debianPackage, [...login, ...args], password ? { PGPASSWORD: password } : {}, lost.signal);
}
