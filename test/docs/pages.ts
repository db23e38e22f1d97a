import { readdirSync, readFileSync } from 'node:fs';
import { packagePath } from '../../src/platform/system/package.ts';

export const files = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(packagePath('docs'), { recursive: true }).map((file) => `docs/${file}`),
];
export const pages = files.filter((file) => file.endsWith('.md'));
export const read = (file) => readFileSync(packagePath(file), 'utf8');

/** The fenced blocks of a page in one language. */
export const blocksIn = (page, language) =>
  [...read(page).matchAll(new RegExp(`^ *\`\`\`${language}\n(.*?)^ *\`\`\``, 'gms'))].map(([, block]) => block);
