import { homedir } from 'node:os';
import { join } from 'node:path';

/** For root it is not in the home directory, because the `postgres` user must reach the private cluster. */
export function defaultDataDir(): string {
  if (process.getuid?.() === 0) return '/var/lib/ingot';
  return join(process.env.XDG_DATA_HOME || join(homedir(), '.local/share'), 'ingot');
}

/** For what can be built or fetched again. */
export function cacheDir(): string {
  return process.env.INGOT_CACHE_DIR || join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'ingot');
}

/** A link to the data directory of the server on a local port, through which the CLI finds the admin token. */
export function localServerLink(port: number): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'ingot/servers', String(port));
}
