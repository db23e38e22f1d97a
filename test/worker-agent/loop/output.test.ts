import fc from 'fast-check';
import { expect, it } from 'vitest';
import { OutputBuffer } from '../../../worker-agent/src/loop/output-buffer.ts';
import { Redactor } from '../../../worker-agent/src/loop/redactor.ts';

const MiB = 1024 * 1024;

function drain(buffer: OutputBuffer) {
  const chunks = [];
  for (let chunk = buffer.next(); chunk; chunk = buffer.next()) {
    chunks.push(chunk);
    expect(buffer.stored(chunk.offset + chunk.data.length)).toBe(true);
    expect(buffer.stored(chunk.offset + chunk.data.length)).toBe(false);
  }
  return chunks;
}

it('sends output that was added while an acknowledgement was on its way, and only that', () => {
  const buffer = new OutputBuffer();
  buffer.append(Buffer.from('one'));
  const sent = buffer.next();
  buffer.append(Buffer.from('two'));
  buffer.stored(sent.data.length);
  expect(drain(buffer)).toEqual([{ offset: 3, data: Buffer.from('two') }]);
});

it('holds the head and the tail of a flood while the server is away, each at its true offset', () => {
  const buffer = new OutputBuffer();
  for (let mebibyte = 0; mebibyte < 30; mebibyte++) buffer.append(Buffer.alloc(MiB, mebibyte));
  const chunks = drain(buffer);
  expect([...new Set(chunks.map(({ data }) => data[0]))]).toEqual([0, 1, 2, 3, 26, 27, 28, 29]);
  expect(chunks.filter(({ offset, data }) => data[0] !== Math.floor(offset / MiB))).toEqual([]);
});

it('masks a secret wherever the writes split it, and passes all other bytes', () => {
  const filler = fc.uint8Array({ maxLength: 20 }).map((bytes) => Buffer.from(bytes));
  const property = fc.property(filler, filler, fc.integer({ min: 1, max: 12 }), (before, after, size) => {
    const redactor = new Redactor(['pässword\n', '']);
    const all = Buffer.concat([before, Buffer.from('pässword'), after, Buffer.from('päss')]);
    const shown = [];
    for (let at = 0; at < all.length; at += size) shown.push(redactor.push(all.subarray(at, at + size)));
    expect(Buffer.concat([...shown, redactor.end()])).toEqual(
      Buffer.concat([before, Buffer.from('********'), after, Buffer.from('päss')]),
    );
  });
  fc.assert(property, { seed: 1 });
});
