import { describe, expect, it } from 'vitest';
import { normalizeIp, normalizeMac } from '../../../src/contract/schema/addresses.ts';
import { decodeText, readYaml } from '../../../src/contract/schema/yaml.ts';

const problemOf = (work) => {
  try {
    work();
  } catch (error) {
    return error.problems[0];
  }
};

describe('reading YAML', () => {
  it('keeps every spelling that a number would lose', () => {
    const [{ value }] = readYaml(
      '{mode: 0644, release: 22.10, wwn: 0x5000c500a1b2c3d4, mac: 52:54:00:12:34:56, big: 12345678901234567890, on: yes, n: 7, f: 1.5}',
    );
    expect(value).toEqual({
      mode: '0644',
      release: '22.10',
      wwn: '0x5000c500a1b2c3d4',
      mac: '52:54:00:12:34:56',
      big: '12345678901234567890',
      on: 'yes',
      n: 7,
      f: 1.5,
    });
  });

  it('merges anchors, skips empty documents and knows the line of each field', () => {
    const documents = readYaml(
      '---\n# nothing\n---\r\nbase: &b {x: 1}\r\nlist:\r\n  - a\r\n  - <<: *b\r\n    y: 2\r\n---\n',
    );
    expect(documents).toHaveLength(1);
    expect(documents[0].value.list[1]).toEqual({ x: 1, y: 2 });
    expect(documents[0].lines).toMatchObject({ base: 4, 'list[0]': 6, 'list[1].y': 8 });
  });

  it.each([
    ['a: 1\nb: {{params.x}}\n', 2, 'quotes'],
    ['a:\n\tb: 1\n', 2, 'tabs'],
    ['```yaml\na: 1\n```\n', 1, 'Remove the ```'],
    ['a:\u00a01\nb: 2\n', 1, 'no-break'],
    ['// note\n{"a": 1}', 1, 'start it with #'],
  ])('names the line and the cure for %j', (text, line, hint) => {
    expect(problemOf(() => readYaml(text, 'f.yaml'))).toMatchObject({
      file: 'f.yaml',
      line,
      hint: expect.stringContaining(hint),
    });
  });

  it('refuses an alias bomb', () => {
    const levels = Array.from({ length: 12 }, (_, i) => `l${i + 1}: &l${i + 1} [${`*l${i},`.repeat(9)}]`);
    expect(() => readYaml(['l0: &l0 x', ...levels].join('\n'))).toThrow('too large');
  });

  it('decodes what Windows saves, and refuses to guess a code page', () => {
    const text = 'name: größe\n';
    for (const data of [
      Buffer.from(`\ufeff${text}`),
      Buffer.from(`\ufeff${text}`, 'utf16le'),
      Buffer.from(text, 'utf16le').swap16(),
    ]) {
      expect(decodeText(data)).toBe(text);
    }
    expect(problemOf(() => decodeText(Buffer.from(`a: 1\n${text}`, 'latin1')))).toMatchObject({
      line: 2,
      hint: 'Save the file as UTF-8',
    });
  });
});

describe('addresses', () => {
  it.each([
    'AA:BB:CC:00:00:01',
    'aa-bb-cc-00-00-01',
    'aabb.cc00.0001',
    'AABBCC000001',
    'aabbcc-000001',
    'aa:bb:cc:0:0:1',
  ])('reads the MAC %s', (spelling) => {
    expect(normalizeMac(spelling)).toBe('aa:bb:cc:00:00:01');
  });

  it.each(['aa:bb:cc:00:00', 'aa:bb:cc:00:00:0g', 'aa:bb:cc::00:01', '192.168.100.200', ''])(
    'refuses the MAC %j',
    (spelling) => {
      expect(normalizeMac(spelling)).toBeUndefined();
    },
  );

  it('gives one spelling of an IP address and refuses ambiguous ones', () => {
    expect(['2001:DB8:0::0011', '010.0.0.1', '10.1'].map(normalizeIp)).toEqual(['2001:db8::11', undefined, undefined]);
  });
});
