// Writes docs/reference from the code. With --check it writes nothing, and fails if a page is out of date.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { packagePath } from '../src/platform/system/package.ts';
import { actionsPage, allKinds, cliPage, editorSchema, recordsPage } from './docs/pages.ts';

const kinds = await allKinds();
const pages = {
  'cli.md': cliPage(),
  'actions.md': actionsPage(),
  'records.md': recordsPage(kinds),
  'ingot.schema.json': editorSchema(kinds),
};

mkdirSync(packagePath('docs/reference'), { recursive: true });
for (const [name, text] of Object.entries(pages)) {
  const path = packagePath(`docs/reference/${name}`);
  if (!process.argv.includes('--check')) {
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, 'utf8') !== text) {
    console.error(`docs/reference/${name} is out of date. Run: npm run docs`);
    process.exitCode = 1;
  }
}
