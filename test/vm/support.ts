import { afterAll, beforeAll, beforeEach } from 'vitest';
import { Lab } from '../../src/lab/lab.ts';

/** A lab for the tests of the enclosing suite. A failed test prints the server's log and the consoles. */
export function useLab(): () => Lab {
  let lab: Lab;
  beforeAll(async () => {
    lab = await Lab.create(console.log);
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.report())));
  afterAll(() => lab?.close());
  return () => lab;
}
