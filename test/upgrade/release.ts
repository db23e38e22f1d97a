import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { packagePath } from '../../src/platform/system/package.ts';

/** Version 0.1.0, whose stored format every later version must open. */
const RELEASE = '5ed4a00';

/** Builds the release from git's history, for the tests of one file. */
export function useRelease() {
  const directory = mkdtempSync(join(tmpdir(), 'ingot-release-'));
  const tree = join(directory, 'tree');
  beforeAll(() => {
    const archive = join(directory, 'release.tar');
    // In a shallow clone this fails until: git fetch --unshallow
    execFileSync('git', ['archive', '-o', archive, RELEASE], { cwd: packagePath() });
    mkdirSync(tree);
    execFileSync('tar', ['-xf', archive, '-C', tree]);
    symlinkSync(packagePath('node_modules'), join(tree, 'node_modules'));
    execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: tree });
  });
  afterAll(() => rmSync(directory, { recursive: true, force: true }));
  return { program: join(tree, 'dist/ingot.js'), agent: join(tree, 'dist/ingot-agent.cjs') };
}
