import { TemplateError } from './budget.ts';
import { ESCAPES } from './fmt.ts';

export interface Token {
  /** `word` is a keyword or a function, and `mark` is punctuation. */
  type: 'text' | 'open' | 'close' | 'space' | 'word' | 'field' | 'variable' | 'string' | 'char' | 'number' | 'mark';
  text: string;
  line: number;
}

const PATTERNS: [Token['type'], RegExp][] = [
  ['space', /[ \t\r\n]+/y],
  ['number', /[-+]?(?:0[xX][\da-fA-F_.]*(?:[pP][-+]?\d+)?|\.?\d[\d_.]*(?:[eE][-+]?\d+)?)[\p{L}\p{Nd}_]*/uy],
  ['field', /\.[\p{L}\p{Nd}_]*/uy],
  ['variable', /\$[\p{L}\p{Nd}_]*/uy],
  ['word', /[\p{L}_][\p{L}\p{Nd}_]*/uy],
  ['string', /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|`[^`]*`/y],
  ['char', /'(?:[^'\\\n]|\\.){0,12}'/y],
  ['mark', /:=|[=|(),]/y],
];

const isSpace = (character = ''): boolean => /[ \t\r\n]/.test(character);

function unexpectedCharacter(source: string, at: number, before: Token | undefined, line: number): TemplateError {
  const character = source[at];
  if (character === undefined) return new TemplateError('this {{ is never closed', line);
  if ('"`\''.includes(character)) return new TemplateError(`this ${character} is never closed`, line);
  const key = before?.type === 'field' && /^-[\w-]*/.exec(source.slice(at, at + 99))?.[0];
  const hint = key ? `For a key with a dash write: index . "${before.text.slice(1)}${key}"` : undefined;
  return new TemplateError(`unexpected ${JSON.stringify(character)} between {{ and }}`, line, hint);
}

/** The tokens of a text/template, with its comments dropped and its `{{-` and `-}}` applied. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let at = 0;
  let line = 1;
  const advance = (to: number): void => {
    for (; at < to; at++) if (source[at] === '\n') line++;
  };
  const take = (type: Token['type'], to: number): void => {
    tokens.push({ type, text: source.slice(at, to), line });
    advance(to);
  };
  const match = (pattern: RegExp): number | undefined => {
    pattern.lastIndex = at;
    return pattern.test(source) ? pattern.lastIndex : undefined;
  };
  /** Skips a closing delimiter, and after `-}}` the white space too. False if no delimiter is next. */
  const skipDelimiter = (pattern: RegExp): boolean => {
    let end = match(pattern);
    if (end === undefined) return false;
    if (end > at + 2) while (isSpace(source[end])) end++;
    advance(end);
    return true;
  };

  const readAction = (): void => {
    const opened = line;
    tokens.push({ type: 'open', text: '{{', line });
    for (let closedAt = line; ; closedAt = line) {
      if (skipDelimiter(/\}\}|[ \t\r\n]+-\}\}/y))
        return void tokens.push({ type: 'close', text: '}}', line: closedAt });
      const before = tokens.at(-1);
      const [type, pattern] = PATTERNS.find(([, each]) => match(each) !== undefined) ?? [];
      const isName = before?.type === 'field' || before?.type === 'variable' || before?.type === 'word';
      if (!type || !pattern || (isName && source[at] === '-'))
        throw unexpectedCharacter(source, at, before, at < source.length ? line : opened);
      take(type, match(pattern) ?? at);
    }
  };

  while (at < source.length) {
    const open = source.indexOf('{{', at);
    const trims = open >= 0 && source[open + 2] === '-' && isSpace(source[open + 3]);
    let end = open < 0 ? source.length : open;
    if (trims) while (end > at && isSpace(source[end - 1])) end--;
    if (end > at) take('text', end);
    if (open < 0) break;
    advance(open + (trims ? 4 : 2));
    if (!source.startsWith('/*', at)) {
      readAction();
      continue;
    }
    const commentEnd = source.indexOf('*/', at + 2);
    if (commentEnd < 0) throw new TemplateError('this comment is never closed', line);
    advance(commentEnd + 2);
    if (!skipDelimiter(/\}\}|[ \t\r\n]-\}\}/y)) throw new TemplateError('a comment must end with */}}', line);
  }
  return tokens;
}

/** The value of a string or character literal. */
export function unquote({ type, text, line }: Token): string {
  const body = text.slice(1, -1);
  if (text.startsWith('`')) return body.replaceAll('\r', '');
  return body.replace(/(?:\\x[\da-fA-F]{2}|\\[0-3][0-7]{2})+|\\u[\da-fA-F]{4}|\\U[\da-fA-F]{8}|\\./g, (sequence) => {
    const code = sequence.slice(1);
    if (code.length === 1) {
      const character = code === text[0] || code === '\\' ? code : ESCAPES[code];
      if (character) return character;
    } else if (/^u/i.test(code)) {
      const point = Number.parseInt(code.slice(1), 16);
      if (point <= 0x10ffff) return String.fromCodePoint(point);
    } else {
      const bytes = code.split('\\').map((byte) => Number(byte.startsWith('x') ? `0${byte}` : `0o${byte}`));
      return Buffer.from(bytes).toString(type === 'char' ? 'latin1' : 'utf8');
    }
    throw new TemplateError(`${sequence} is not an escape of Go's`, line, 'Double the backslash, or use `backquotes`');
  });
}
