import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { run } from '../../../../worker-agent/os/command.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { decodeText } from '../../../contract/schema/yaml.ts';
import { readInput } from '../../cli/arguments.ts';
import type { Ask } from './options.ts';

const NONE = 'none';
// Lines of authorized_keys may start with options.
const PUBLIC_KEY = /(^|\s)(ssh|ecdsa|sk)-[\w@.-]+\s+AAAA[\w+/]+=*(\s|$)/;

/** Under sudo, this looks in the home of the user who ran sudo. */
async function operatorsKeyFile(): Promise<string | undefined> {
  const user = process.env.SUDO_USER;
  const entry = user ? await run('getent', ['passwd', user]).catch(() => '') : '';
  const directory = join(entry.split(':')[5] ?? homedir(), '.ssh');
  // Whoever logged in to this host from elsewhere has their key in authorized_keys.
  const names = ['id_ed25519.pub', 'id_ecdsa.pub', 'id_rsa.pub', 'authorized_keys'];
  return names.map((name) => join(directory, name)).find(existsSync);
}

export function keysIn(text: string): string[] {
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  return lines.filter((line) => line && !line.startsWith('#'));
}

export async function chooseSshKeys(given: string | false | undefined, ask: Ask): Promise<string[]> {
  if (given === false) return [];
  const text = `The public SSH key for installed systems, or "${NONE}"`;
  const path = given ?? (await ask({ text, flag: '--ssh-key', proposal: (await operatorsKeyFile()) ?? NONE }));
  if (path === NONE) return [];
  const content = decodeText(await readInput(path), path);
  if (/PRIVATE KEY|^PuTTY-User-Key/.test(content))
    throw new IngotError('invalid', `${path} is a private key. Give its public half, such as ${path}.pub`);
  const keys = keysIn(content);
  if (keys.length > 0 && keys.every((key) => PUBLIC_KEY.test(key))) return keys;
  throw new IngotError(
    'invalid',
    `${path} must hold OpenSSH public keys, one on each line, such as "ssh-ed25519 AAAA... you@host". Name another with --ssh-key`,
  );
}
