import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cacheDir } from '../../src/platform/system/directories.ts';
import { cached } from '../../worker-agent/os/cache.ts';
import { extractPackages } from '../../worker-agent/os/debian.ts';

/** Installs a conda-forge package in the cache, once, and returns the folder of its programs. */
export async function installed(name: string, version: string) {
  const root = join(cacheDir(), 'interop');
  const prefix = join(root, `${name}-${version}`);
  const done = join(prefix, 'installed');
  if (existsSync(done)) return join(prefix, 'bin');

  // Test files run side by side, so one installs and the others wait for it. An interrupted install starts afresh.
  const script = `[ -e "$1" ] && exit; command -v micromamba >/dev/null || exit 127
    rm -rf "$2" && micromamba create --quiet --yes --root-prefix "$3" --prefix "$2" \\
      --override-channels --channel conda-forge "$4" && touch "$1"`;
  const args = [done, prefix, join(root, 'micromamba'), `${name}=${version}`];
  await mkdir(root, { recursive: true });
  await promisify(execFile)('flock', [join(root, 'lock'), 'sh', '-c', script, 'sh', ...args]).catch((error) => {
    throw new Error(
      error.code === 127
        ? `These tests install ${name} from conda-forge with micromamba, which is not on the PATH. ` +
            'Install it (https://mamba.readthedocs.io), and run them again'
        : `micromamba could not install ${name} ${version}:\n${error.stderr || error.message}`,
    );
  });
  return join(prefix, 'bin');
}

/** Unpacks a package of Debian's in the cache, once, and returns the root of its files. Nothing is installed on the host. */
export async function unpacked(name: string) {
  const architecture = process.arch === 'arm64' ? 'arm64' : 'amd64';
  const entry = { name: `unpacked-${name}`, inputs: [], settings: { architecture } };
  return join(
    await cached(entry, async (output) => void (await extractPackages(join(output, 'root'), architecture, [name]))),
    'root',
  );
}
