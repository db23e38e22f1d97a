import { expect, test } from 'vitest';
import { erasureResult } from '../../../src/contract/protocol/erasure.ts';

// Every shape of record that version 0.1.0 stored, and a method of some later version.
test.each([
  [{ method: 'quick' }, 'cleared'],
  [{ method: 'zero' }, 'erased'],
  [{ method: 'nvme-crypto-erase' }, 'erased'],
  [{ method: 'nvme-user-data-erase' }, 'erased'],
  [{ method: 'ata-erase' }, 'erased'],
  [{ method: 'ata-enhanced-erase', error: '' }, 'erased'],
  [{ method: 'zero', error: 'EIO' }, 'failed'],
  [{ method: 'secure', error: 'no secure erase' }, 'failed'],
  [{ method: 'none', error: 'the agent did not see it' }, 'failed'],
  [{ method: 'headers-only' }, 'cleared'],
])('%j is %s', (record, result) => {
  expect(erasureResult(record)).toBe(result);
});
