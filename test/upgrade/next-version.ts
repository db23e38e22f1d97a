import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/platform/system/package.ts';

/** This version, with a migration that takes the busiest tables' locks in the order opposite to the engine's. */
export function nextVersion(directory: string) {
  for (const part of ['dist', 'migrations', 'templates', 'proto', 'package.json'])
    cpSync(packagePath(part), join(directory, part), { recursive: true });
  symlinkSync(packagePath('node_modules'), join(directory, 'node_modules'));
  const changes = ['assignments', 'workflows', 'hardware'].map((table) => `alter table ${table} add novelty text;`);
  writeFileSync(join(directory, 'migrations/999_next.sql'), changes.join('\n'));
  return join(directory, 'dist/ingot.js');
}
