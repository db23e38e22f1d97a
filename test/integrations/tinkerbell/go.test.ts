import fc from 'fast-check';
import { load } from 'js-yaml';
import { afterAll, expect, test } from 'vitest';
import { TemplateError } from '../../../src/integrations/tinkerbell/go/budget.ts';
import { execute } from '../../../src/integrations/tinkerbell/go/execute.ts';
import { quote } from '../../../src/integrations/tinkerbell/go/fmt.ts';
import { functions } from '../../../src/integrations/tinkerbell/go/functions/index.ts';
import { parseTemplate } from '../../../src/integrations/tinkerbell/go/parser.ts';
import { fromData } from '../../../src/integrations/tinkerbell/go/values.ts';
import { sample } from './support.ts';

fc.configureGlobal({ seed: Number(process.env.INGOT_TEST_SEED ?? 8), numRuns: 1000 });
afterAll(() => fc.resetConfigureGlobal());

const run = (source: string, data: unknown = {}) => execute(parseTemplate(source), fromData(data));
const render = (source: string, data?: unknown) => run(source, data).text;
const anyText = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...' \n\t:#-"\'\\01ey.') }),
);
const plainText = anyText.map((text) => text.replaceAll('{', ''));

/** Whatever the source, it renders, or fails as a template does, at one of its lines. */
function survives(source: string) {
  try {
    render(source, { os: 'trixie', list: [1, 'a', null], map: { a: { b: 1 } } });
  } catch (error) {
    expect(error, source).toBeInstanceOf(TemplateError);
    expect(error.line).toBeGreaterThanOrEqual(1);
    expect(error.line).toBeLessThanOrEqual(source.split('\n').length);
  }
}

test('text with no action comes out as it went in', () => {
  fc.assert(fc.property(plainText, (text) => render(text) === text));
});

test('a value is never rendered again, and a quoted text reads back as itself', () => {
  fc.assert(fc.property(anyText, (text) => render('{{ .v }}', { v: `{{${text}}}` }) === `{{${text}}}`));
  fc.assert(fc.property(anyText, (text) => render(`{{ ${quote(text)} }}`) === text));
});

test('trim markers take the white space beside them, and nothing else', () => {
  fc.assert(
    fc.property(plainText, plainText, (before, after) => {
      expect(render(`${before}{{- 1 -}}${after}`)).toBe(
        `${before.replace(/[ \t\r\n]+$/, '')}1${after.replace(/^[ \t\r\n]+/, '')}`,
      );
    }),
  );
});

test('an error and each line of the output know their line', () => {
  const filler = fc
    .array(fc.constantFrom('a\n', '{{/* a\nb */}}', '{{ `x\ny` }}', '{{ if\n1 -}}\n\n{{ end }}', '\n'))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(filler, (text) => {
      const line = text.split('\n').length;
      for (const fault of ['{{ .missing }}', '{{ nosuch }}'])
        expect(() => render(text + fault)).toThrow(expect.objectContaining({ line }));
      expect(run(`${text}{{ "" }}\nlast`).lines.at(-1)).toBe(line + 1);
    }),
  );
});

test('JSON, YAML, base64 and base32 read back as what was written', () => {
  const key = anyText.filter((text) => text !== '__proto__' && text !== '<<');
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      anyText,
      fc.integer(),
      fc.boolean(),
      fc.constant(null),
      fc.array(tie('value')),
      fc.dictionary(key, tie('value'), { noNullPrototype: true }),
    ),
  }));
  fc.assert(
    fc.property(value, (v) => {
      expect(JSON.parse(render('{{ toPrettyJson .v }}', { v }))).toEqual(v);
      expect(load(`${render('{{ toYaml . }}', { v })}\n`)).toEqual({ v });
    }),
    { numRuns: 300 },
  );
  fc.assert(fc.property(anyText, (v) => render('{{ .v | b64enc | b32enc | b32dec | b64dec }}', { v }) === v));
});

test('no sequence of tokens breaks the parser', () => {
  const tokens =
    '{{ }} {{- -}} /* */ if else end range with define block template break . .os $ $x := = , | ( ) " ` \' \\ 1 1e 0x - nil and len \n'.split(
      ' ',
    );
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...tokens, ' ', ' ', '{{ ', ' }}'), { maxLength: 30 }), (parts) =>
      survives(`{{${parts.join('')}}}`),
    ),
    { numRuns: 5000 },
  );
});

test('no damage to a real template breaks it', () => {
  const source = sample('files/templates/debian.yaml');
  fc.assert(
    fc.property(fc.nat(source.length), fc.nat(20), anyText, (at, length, put) =>
      survives(source.slice(0, at) + put + source.slice(at + length)),
    ),
  );
});

test('no arguments break a function', () => {
  const argument = fc.constantFrom(
    '.os',
    '.list',
    '.map',
    '.',
    'nil',
    '""',
    '"%9999999999d"',
    '"(a*)"',
    '"1.2.3"',
    '0',
    '-3',
    '2',
    '1.5',
    '1e308',
    '9223372036854775807',
    'true',
  );
  const call = fc.tuple(fc.constantFrom(...functions.keys()), fc.array(argument, { maxLength: 3 }));
  fc.assert(
    fc.property(call, ([name, args]) => survives(`{{ ${name} ${args.join(' ')} }}`)),
    { numRuns: 8000 },
  );
});

test("making data takes nothing from a rendering's budget, and a list is no width", () => {
  expect(render('{{ len .items }}', { items: Array(1_000_001).fill(0) })).toBe('1000001');
  expect(render('{{ printf "%*d" (list 3) 1 }}')).toBe('1');
});

test.each([
  ['a long loop', '{{ range 9223372036854775807 }}{{ end }}', 'too much work'],
  ['a huge list', '{{ until 1000000000 }}', 'too much work'],
  ['a huge text', '{{ repeat 1000000000 "ab" }}', 'too much work'],
  ['a doubling text', '{{ $s := "a" }}{{ range 99 }}{{ $s = cat $s $s }}{{ end }}', 'too much work'],
  ['a doubling list', '{{ $l := list }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}{{ toJson $l }}', 'too much work'],
  ['a slow pattern', '{{ regexFindAll "(a|aa)*b|a" (repeat 99999 "a") -1 }}', 'too much work'],
  [
    'a YAML alias bomb',
    `{{ fromYaml "a0: &a0 [1]\\n${Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\\n`).join('')}" }}`,
    'too much work',
  ],
  ['endless output', '{{ range 9999 }}{{ repeat 999 "a" }}{{ end }}', 'longer than 1 MiB'],
  ['endless recursion', '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}', 'too deeply'],
  ['a dictionary that holds itself', '{{ $d := dict }}{{ set $d "d" $d }}', 'holds itself'],
  ['deep parentheses', `{{ ${'('.repeat(9999)}1${')'.repeat(9999)} }}`, 'too deeply'],
])('%s is stopped', (_, source, message) => {
  expect(() => render(source)).toThrow(message);
  expect(render('{{ len (until 1000) }}')).toBe('1000');
});
