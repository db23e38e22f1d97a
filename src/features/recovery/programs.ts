import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { IngotError } from '../../contract/schema/errors.ts';

interface Started {
  input: Writable;
  output: Readable;
  /** Rejects with the program's error output. */
  ended: Promise<void>;
}

function start(path: string, debianPackage: string, args: string[], env?: NodeJS.ProcessEnv): Started {
  const name = basename(path);
  const child = spawn(path, args, { env: { ...process.env, ...env } });
  const stderr = text(child.stderr);
  child.stdin.on('error', () => undefined);
  const ended = new Promise<void>((resolve, reject) => {
    child.once('error', () =>
      reject(new IngotError('failed', `cannot run ${name}. Install the package ${debianPackage}`)),
    );
    child.once('close', (status) => {
      if (status === 0) resolve();
      else void stderr.then((cause) => reject(new IngotError('failed', cause.trim() || `${name} was stopped`)));
    });
  });
  // The caller may be waiting for another program when this one fails.
  ended.catch(() => undefined);
  return { input: child.stdin, output: child.stdout, ended };
}

export function tar(...args: string[]): Promise<void> {
  return start('tar', 'tar', ['--force-local', ...args]).ended;
}

/** Starts a PostgreSQL client, of the server's own version if installed. A password is passed in the environment. */
export function postgresClient(name: string, majorVersion: number, args: string[], url?: string): Started {
  const own = [`/usr/lib/postgresql/${majorVersion}/bin/${name}`, `/usr/pgsql-${majorVersion}/bin/${name}`];
  const path = own.find(existsSync) ?? name;
  const debianPackage = `postgresql-client-${majorVersion}`;
  if (!url) return start(path, debianPackage, args);
  let password: string | undefined;
  const removePassword = (kept: string, found: string): string => {
    password = decodeURIComponent(found);
    return kept;
  };
  const bare = url
    .replace(/^([^/]*\/\/[^:/?]*):([^/?]*)@/, (_, before, found) => removePassword(`${before}@`, found))
    .replace(/([?&])password=([^&]*)&?/, (_, before, found) => removePassword(before, found))
    .replace(/[?&]$/, '');
  const env = password ? { PGPASSWORD: password } : {};
  return start(path, debianPackage, ['--no-password', `--dbname=${bare}`, ...args], env);
}
