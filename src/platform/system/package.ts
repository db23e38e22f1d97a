import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

// This file runs from src/platform/system in tests and from dist once bundled.
function findRoot(directory: string): string {
  return existsSync(join(directory, 'package.json')) ? directory : findRoot(dirname(directory));
}

const root = findRoot(dirname(fileURLToPath(import.meta.url)));

/** A file that ships with Ingot. */
export function packagePath(...parts: string[]): string {
  return join(root, ...parts);
}

export const version: string = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version;
