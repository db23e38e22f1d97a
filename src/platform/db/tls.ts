import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { type DatabaseHost, type DatabaseUrl, refuseUrl } from './url.ts';

/** False for a connection without TLS. */
export type Tls = ConnectionOptions | false;

/** libpq looks for these in ~/.postgresql. */
const DEFAULT_FILES = {
  sslrootcert: 'root.crt',
  sslcrl: 'root.crl',
  sslcert: 'postgresql.crt',
  sslkey: 'postgresql.key',
};

function readPem({ parameters }: DatabaseUrl, name: keyof typeof DEFAULT_FILES): string | undefined {
  const path = parameters[name] ?? join(process.env.HOME ?? '/', '.postgresql', DEFAULT_FILES[name]);
  if (path === 'system' || (!parameters[name] && !existsSync(path))) return undefined;
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    return refuseUrl(`needs ${path} as its ${name}, which cannot be read: ${(error as NodeJS.ErrnoException).code}`);
  }
}

/** What to try on a host, in order, as libpq does for each `sslmode` (PostgreSQL's manual, "SSL Support"). */
export function tlsChoices(url: DatabaseUrl, { host }: DatabaseHost): Tls[] {
  const { sslMode, parameters } = url;
  if (sslMode === 'disable' || host.startsWith('/')) return [false];
  const ca = readPem(url, 'sslrootcert');
  // With no file of roots, the public authorities are trusted. They sign for anyone, so then the name must match too.
  const checksName = sslMode === 'verify-full' || (sslMode === 'verify-ca' && !ca);
  const tls: ConnectionOptions = {
    ca,
    crl: readPem(url, 'sslcrl'),
    cert: readPem(url, 'sslcert'),
    key: readPem(url, 'sslkey'),
    passphrase: parameters.sslpassword,
    rejectUnauthorized: checksName || ca !== undefined,
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
  if (sslMode === 'allow') return [false, tls];
  return sslMode === 'prefer' ? [tls, false] : [tls];
}
