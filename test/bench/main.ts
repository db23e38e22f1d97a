import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { packagePath } from '../../src/platform/system/package.ts';

const names = readdirSync(packagePath('test/bench'))
  .filter((file) => file.endsWith('.ts') && file !== 'main.ts')
  .map((file) => file.slice(0, -3));
const [name, ...args] = process.argv.slice(2);
if (name !== undefined && !names.includes(name)) {
  console.error(`There is no benchmark "${name}". Use one of: ${names.join(', ')}`);
  process.exit(2);
}

execFileSync(process.execPath, [packagePath('scripts/build.mjs')], { stdio: 'inherit' });
for (const each of name ? [name] : names) {
  const { run } = await import(`./${each}.ts`);
  await run(args);
}
