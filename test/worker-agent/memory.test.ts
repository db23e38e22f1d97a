import { expect, it } from 'vitest';
import { memoryIn } from '../../worker-agent/src/memory.ts';

const GiB = 2 ** 30;

function structure(type: number, length: number, fill: (fields: Buffer) => unknown, texts = '\0') {
  const fields = Buffer.alloc(length);
  fields.set([type, length]);
  fill(fields);
  return Buffer.concat([fields, Buffer.from(`${texts}\0`)]);
}

const array = (handle: number, use: number) => structure(16, 0x17, (fields) => fields.set([handle, 0, 3, use], 2));
const device = (size: number, { array = 1, extended = 0, detail = 0x80 } = {}) =>
  structure(
    17,
    0x28,
    (fields) => {
      fields.writeUInt16LE(array, 0x04);
      fields.writeUInt16LE(size, 0x0c);
      fields.writeUInt16LE(detail, 0x13);
      fields.writeUInt32LE(extended, 0x1c);
    },
    'DIMM A1\0Acme\0',
  );
const table = (...structures: Buffer[]) => Buffer.concat([array(1, 3), ...structures, structure(127, 4, () => 0)]);
const large = device(0x7fff, { extended: 32_768 });

it('adds up the modules of system memory, and no flash, persistent memory or empty slot', () => {
  const others = [device(0), array(2, 5), device(32, { array: 2 }), device(16_384, { detail: 0x1000 })];
  expect(memoryIn(table(large, device(16_384), device(16_384), ...others), 62.7 * GiB)).toBe(64 * GiB);
  expect(memoryIn(table(device(0x8000 + 4096)), 3 * 2 ** 20)).toBe(4 * 2 ** 20);
});

it.each([
  ['is empty', Buffer.alloc(0)],
  ['is cut short', table(large, large).subarray(0, 100)],
  ['does not know a size', table(large, device(0xffff))],
  ['lists less than the kernel has', table(large)],
  ['lists twice as much', table(large, large, large, large)],
])("keeps the kernel's total when the table %s", (_, bytes) => {
  expect(memoryIn(bytes, 62.7 * GiB)).toBe(62.7 * GiB);
});
