import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { IngotError, messageOf } from '../../src/contract/schema/errors.ts';
import { run } from './command.ts';

export interface Mirrors {
  mirror: string;
  securityMirror: string;
}

/** A release that every supported mmdebstrap knows. */
const KNOWN_RELEASE = { debian: 'bookworm', ubuntu: 'jammy' };

/** A distribution's own archives, as mmdebstrap knows them. It is stopped once it has written apt's sources. */
export async function officialMirrors(distribution: keyof typeof KNOWN_RELEASE): Promise<Mirrors> {
  const scratch = await mkdtemp(join(tmpdir(), 'ingot-mirrors-'));
  try {
    const options = ['--mode=chrootless', '--variant=custom', '--architectures=amd64'];
    const skips = ['--skip=check/chrootless', '--skip=check/qemu'];
    const hook = '--setup-hook=cat "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/* >"$1"/../sources; exit 1';
    const args = [...options, ...skips, hook, KNOWN_RELEASE[distribution], join(scratch, 'root')];
    const ending = await run('mmdebstrap', args).catch(messageOf);
    const urls = (await readFile(join(scratch, 'sources'), 'utf8').catch(() => '')).match(/https?:\/\/\S+/g);
    if (!urls) throw new IngotError('failed', `mmdebstrap names no mirror for ${distribution}: ${ending}`);
    return { mirror: urls[0], securityMirror: urls.at(-1) ?? urls[0] };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
