import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { IngotError } from '../../contract/schema/errors.ts';

export interface Started {
  input: Writable;
  output: Readable;
  /** Rejects with what the program said. */
  ended: Promise<void>;
}

function start(name: string, path: string, args: string[], env: NodeJS.ProcessEnv, debianPackage: string): Started {
  const child = spawn(path, args, { env: { ...process.env, ...env } });
  const said = text(child.stderr);
  child.stdin.on('error', () => undefined);
  const ended = new Promise<void>((resolve, reject) => {
    child.once('error', () =>
      reject(new IngotError('failed', `cannot run ${name}. Install the package ${debianPackage}`)),
    );
    child.once('close', (status) => {
      if (status === 0) resolve();
      else void said.then((cause) => reject(new IngotError('failed', cause.trim() || `${name} was stopped`)));
    });
  });
  // The caller may be waiting for another program when this one fails.
  ended.catch(() => undefined);
  return { input: child.stdin, output: child.stdout, ended };
}

export function tar(...args: string[]): Promise<void> {
  return start('tar', 'tar', ['--force-local', ...args], {}, 'tar').ended;
}

/** One of PostgreSQL's clients, by preference of the server's own version. A password goes in its environment. */
export function postgresClient(name: string, majorVersion: number, args: string[], url?: string): Started {
  const own = [`/usr/lib/postgresql/${majorVersion}/bin/${name}`, `/usr/pgsql-${majorVersion}/bin/${name}`];
  const path = own.find(existsSync) ?? name;
  const debianPackage = `postgresql-client-${majorVersion}`;
  if (!url) return start(name, path, args, {}, debianPackage);
  let password: string | undefined;
  const take = (kept: string, found: string): string => {
    password = decodeURIComponent(found);
    return kept;
  };
  const bare = url
    .replace(/^([^/]*\/\/[^:/?]*):([^/?]*)@/, (_, before, found) => take(`${before}@`, found))
    .replace(/([?&])password=([^&]*)&?/, (_, before, found) => take(before, found))
    .replace(/[?&]$/, '');
  return start(
    name,
    path,
    ['--no-password', `--dbname=${bare}`, ...args],
    password ? { PGPASSWORD: password } : {},
    debianPackage,
  );
}
