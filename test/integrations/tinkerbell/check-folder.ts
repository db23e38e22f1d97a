import setup from '../../support/global-setup.ts';
import { checkFolder } from './folder.ts';

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('Usage: npm run check:tinkerbell -- FOLDER');
  process.exit(2);
}
const teardown = await setup();
const verdicts = await checkFolder(folder).finally(teardown);
for (const { subject, ok, note } of verdicts) {
  if (!ok || !subject.startsWith('expression'))
    console.log(`${ok ? 'ok    ' : 'FAILED'} ${subject}${note ? `: ${note}` : ''}`);
}
const expressions = verdicts.filter(({ subject }) => subject.startsWith('expression')).length;
const failed = verdicts.filter(({ ok }) => !ok).length;
console.log(`${expressions} expressions and ${verdicts.length - expressions} checks of files; ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
