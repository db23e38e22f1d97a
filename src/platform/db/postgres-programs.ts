import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { IngotError } from '../../contract/schema/errors.ts';

function installedVersions(parent: string, pattern: RegExp): { version: number; bin: string }[] {
  if (!existsSync(parent)) return [];
  return readdirSync(parent).flatMap((name) => {
    const match = pattern.exec(name);
    return match ? [{ version: Number(match[1]), bin: join(parent, name, 'bin') }] : [];
  });
}

/** The directory with initdb and pg_ctl. Debian and Red Hat keep one for each major version, outside PATH. */
export function findPostgres(majorVersion?: number): string {
  const installed = [
    ...installedVersions('/usr/lib/postgresql', /^(\d+)$/),
    ...installedVersions('/usr', /^pgsql-(\d+)$/),
  ]
    .filter(({ version }) => majorVersion === undefined || version === majorVersion)
    .sort((a, b) => b.version - a.version);
  const candidates = [...installed.map(({ bin }) => bin), ...(process.env.PATH ?? '').split(delimiter)];
  const found = candidates.find((directory) => existsSync(join(directory, 'initdb')));
  if (found) return found;
  const name = majorVersion ? `postgresql-${majorVersion}` : 'postgresql';
  throw new IngotError(
    'failed',
    `PostgreSQL's server programs are not installed. Install them (Debian, Ubuntu: sudo apt-get install ${name}), or set DATABASE_URL`,
  );
}
