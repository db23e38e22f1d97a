import { execFile } from 'node:child_process';
import { IngotError } from '../../src/contract/schema/errors.ts';
import { packagePath } from '../../src/platform/system/package.ts';

export interface CommandOptions {
  cwd?: string;
  input?: string;
  env?: NodeJS.ProcessEnv;
}

/** Debian leaves the sbin directories off an ordinary user's PATH. */
export const systemPath = `${process.env.PATH}:/usr/sbin:/sbin`;

/** Runs a program and returns its output. If it fails, the error has the last lines that it printed. */
export function run(program: string, args: string[], { cwd, input, env }: CommandOptions = {}): Promise<string> {
  const options = { cwd, env: { ...process.env, PATH: systemPath, LC_ALL: 'C', ...env }, maxBuffer: Infinity };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      if (typeof error.code === 'string')
        return reject(new IngotError('failed', `Cannot run ${program}: ${error.message}`));
      const tail = (stderr.trim() || stdout.trim()).split('\n').slice(-15).join('\n');
      reject(new IngotError('failed', `${program} ended with ${error.signal ?? `status ${error.code}`}:\n${tail}`));
    });
    // A program may exit without reading its input. Only its status counts.
    child.stdin?.on('error', () => {}).end(input);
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
