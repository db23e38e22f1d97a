import { afterAll, beforeAll, beforeEach } from 'vitest';
import { Lab } from '../../src/apps/lab/lab.ts';
import type { Subnet } from '../../src/apps/lab/network.ts';

/** A lab for the tests of the enclosing suite. A failed test prints the server's log and the consoles. */
export function useLab(addresses?: Subnet): () => Lab {
  let lab: Lab;
  beforeAll(async () => {
    lab = await Lab.create(console.log, addresses);
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(lab.report())));
  afterAll(() => lab?.close());
  return () => lab;
}
