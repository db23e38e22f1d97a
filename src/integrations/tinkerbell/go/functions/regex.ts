import { type Matcher, RE2JS, RE2JSException } from 're2js';
import { spend, spendText } from '../budget.ts';
import { type FunctionTable, fail, fn, withMust } from './signature.ts';

// RE2 is Go's own dialect, and does not backtrack: a match costs at most the text's length times the pattern's size.

function compile(pattern: string): RE2JS {
  // A repetition is compiled by copying what it repeats.
  spend(20 + pattern.length * (/\{\d{2}/.test(pattern) ? 200 : 2));
  try {
    return RE2JS.compile(pattern);
  } catch (error) {
    if (error instanceof RE2JSException) fail(error.message);
    throw error;
  }
}

/** Maps up to `max` matches, or all if `max` is negative. As in Go, an empty match right after another is skipped. */
function matches<T>(pattern: string, text: string, max: number, each: (match: Matcher, regex: RE2JS) => T): T[] {
  const regex = compile(pattern);
  const matcher = regex.matcher(text);
  const results: T[] = [];
  spendText(text.length * regex.programSize());
  for (let end = -1; results.length !== max; ) {
    // A search may read far past its match, and only the processor time shows how far.
    const before = process.cpuUsage();
    if (!matcher.find()) break;
    spend(1 + process.cpuUsage(before).user);
    if (matcher.end() > end) results.push(each(matcher, regex));
    end = matcher.end();
  }
  return results;
}

function replace(pattern: string, text: string, replacement: (match: Matcher, regex: RE2JS) => string): string {
  let end = 0;
  const parts = matches(pattern, text, -1, (match, regex) => {
    const part = text.slice(end, match.start()) + replacement(match, regex);
    spendText(part.length);
    end = match.end();
    return part;
  });
  return parts.join('') + text.slice(end);
}

function expand(replacement: string, match: Matcher, regex: RE2JS): string {
  spendText(replacement.length);
  return replacement.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    if (name === undefined) return '$';
    const names = regex.namedGroups();
    const group = /^\d+$/.test(name) ? Number(name) : Object.hasOwn(names, name) ? names[name] : undefined;
    const text = group === undefined || group > regex.groupCount() ? '' : (match.group(group) ?? '');
    spendText(text.length);
    return text;
  });
}

function split(pattern: string, text: string, max: number): string[] {
  if (max === 0 || text === '') return max !== 0 && pattern ? [''] : [];
  const parts: string[] = [];
  let [start, end] = [0, 0];
  for (const [from, to] of matches(pattern, text, max, (match) => [match.start(), match.end()] as const)) {
    if (parts.length === max - 1) break;
    if (to > 0) parts.push(text.slice(start, from));
    [start, end] = [to, from];
  }
  return end === text.length ? parts : [...parts, text.slice(start)];
}

const findAll = (pattern: string, text: string, max: number): string[] =>
  matches(pattern, text, max, (match) => match.group() ?? '');

export const regexes: FunctionTable = {
  ...withMust({
    regexMatch: fn('ss', (pattern, text) => findAll(pattern, text, 1).length > 0),
    regexFind: fn('ss', (pattern, text) => findAll(pattern, text, 1)[0] ?? ''),
    regexFindAll: fn('ssi', findAll),
    regexReplaceAll: fn('sss', (pattern, text, template) =>
      replace(pattern, text, (match, regex) => expand(template, match, regex)),
    ),
    regexReplaceAllLiteral: fn('sss', (pattern, text, template) => replace(pattern, text, () => template)),
    regexSplit: fn('ssi', split),
  }),
  regexQuoteMeta: fn('s', (text) => text.replace(/[\\.+*?()|[\]{}^$]/g, '\\$&')),
};
