import { expect, test } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { checkFolder } from './folder.ts';

// The results in samples/render/expressions.jsonl are Go's own: see oracle/main.go.
test('the samples are accepted, and render as Go renders them', async () => {
  const verdicts = await checkFolder(packagePath('test/integrations/tinkerbell/samples'));
  expect(verdicts.filter(({ ok }) => !ok)).toEqual([]);
  expect(verdicts.length).toBeGreaterThan(140);
});
