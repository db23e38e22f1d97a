import { spawn } from 'node:child_process';
import { IngotError } from '../../src/contract/schema/errors.ts';
import { packagePath } from '../../src/platform/system/package.ts';

export interface CommandOptions {
  cwd?: string;
  input?: string;
  env?: NodeJS.ProcessEnv;
}

/** Debian leaves the sbin directories off an ordinary user's PATH. */
export const systemPath = `${process.env.PATH}:/usr/sbin:/sbin`;

/** Runs a program to its end and returns its output; a failure quotes the last lines that it printed. */
export function run(program: string, args: string[], { cwd, input, env }: CommandOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd, env: { ...process.env, PATH: systemPath, LC_ALL: 'C', ...env } });
    let output = '';
    let errors = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      output += text;
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      errors += text;
    });
    // A program that exits without reading its input is judged by its status.
    child.stdin.on('error', () => {}).end(input);
    child.on('error', (cause) => reject(new IngotError('failed', `Cannot run ${program}: ${cause.message}`)));
    child.on('close', (status, signal) => {
      if (status === 0) return resolve(output);
      const tail = (errors.trim() || output.trim()).split('\n').slice(-15).join('\n');
      reject(new IngotError('failed', `${program} ended with ${signal ?? `status ${status}`}:\n${tail}`));
    });
  });
}

export function lines(text: string): string[] {
  return text.split('\n').filter(Boolean);
}

/** Fails, naming the packages to install, if this host lacks any of a group in scripts/system-packages.mjs. */
export async function requirePackages(group: string): Promise<void> {
  const missing = await run(process.execPath, [packagePath('scripts/system-packages.mjs'), 'missing', group]);
  if (missing.trim()) {
    throw new IngotError('unavailable', `System packages are missing. Run: sudo apt-get install ${missing.trim()}`);
  }
}
