import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cpioArchive } from '../../src/imaging/cpio.ts';
import { scratchDirectory } from '../worker-agent/os/scratch.ts';

test('GNU cpio unpacks names and contents of every alignment', () => {
  const files = [0, 1, 2, 3, 4].flatMap((size) =>
    ['a', 'bb', 'ccc', 'dddd', 'é'].map((name) => ({
      path: `deep/${size}/${name}`,
      data: randomBytes(size),
      executable: size % 2 === 0,
    })),
  );
  const directory = scratchDirectory();
  // With no --make-directories: the kernel does not make them either.
  execFileSync('cpio', ['--extract', '--quiet'], { cwd: directory, input: cpioArchive(files) });

  for (const { path, data, executable } of files) {
    expect(readFileSync(join(directory, path))).toEqual(data);
    expect(statSync(join(directory, path)).mode & 0o777).toBe(executable ? 0o755 : 0o644);
  }
});
