import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';

/** For root it is not in the home directory, because the `postgres` user must reach the private cluster. */
export function defaultDataDir(): string {
  if (process.getuid?.() === 0) return '/var/lib/ingot';
  return join(process.env.XDG_DATA_HOME || join(homedir(), '.local/share'), 'ingot');
}

/** For what can be built or fetched again. */
export function cacheDir(): string {
  const { INGOT_CACHE_DIR, XDG_CACHE_HOME, SUDO_UID } = process.env;
  if (INGOT_CACHE_DIR) return INGOT_CACHE_DIR;
  // `sudo -E` keeps the user's HOME, where root must leave no files of its own.
  if (SUDO_UID) return join(userInfo().homedir, '.cache/ingot');
  return join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'ingot');
}

/** A link to the data directory of the server on a local port, through which the CLI finds the admin token. */
export function localServerLink(port: number): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'ingot/servers', String(port));
}
