import { descend, spendText } from './budget.ts';
import { hexOf, quote, show } from './fmt.ts';
import { type Dict, Struct, sortedEntries, type Value } from './values.ts';

/** encoding/json: a map's keys are sorted, and a struct's are in the order of its fields. */
export function toJson(value: Value, indent: string, escapesHtml: boolean): string {
  const special = escapesHtml ? /[<>&\u2028\u2029]/g : /[\u2028\u2029]/g;
  const write = (item: Value, depth: number, sorts: boolean): string => {
    const inner = descend(depth);
    if (item instanceof Struct) return write(item.data, depth, false);
    if (typeof item === 'string') {
      spendText(item.length);
      return JSON.stringify(item).replace(special, (c) => `\\u${hexOf(c, 4)}`);
    }
    if (typeof item !== 'object' || item === null) return String(item);
    const parts = Array.isArray(item)
      ? item.map((each) => write(each, inner, sorts))
      : (sorts ? sortedEntries(item) : [...item]).map((pair) =>
          pair.map((each) => write(each, inner, sorts)).join(indent ? ': ' : ':'),
        );
    const [open, close] = Array.isArray(item) ? '[]' : '{}';
    const lineAt = (level: number): string => (indent && parts.length > 0 ? `\n${indent.repeat(level)}` : '');
    spendText(parts.length * inner * indent.length);
    return `${open}${lineAt(inner)}${parts.join(`,${lineAt(inner)}`)}${lineAt(depth)}${close}`;
  };
  return write(value, 0, true);
}

/** What YAML 1.1 would read as something other than text. */
const NOT_TEXT =
  /^(|~|null|y|n|yes|no|on|off|true|false|[-+]?\.(inf|nan)|[-+]?(0x[\da-f_]+|0b[01_]+|0o[0-7_]+|(\.\d+|\d[\d_]*(\.\d*)?)(e[-+]?\d+)?|\d[\d_]*(:[0-5]?\d)+(\.\d*)?)|\d{4}-\d\d?-\d\d?([t ]\d\d?:\d\d?:\d\d?\S*)?)$/i;
const NOT_PLAIN = /^[ #,[\]{}&*!|>'"%@`]|^[-?:]( |$)|^(---|\.\.\.)|:( |$)| #| $/;

function yamlText(text: string, margin: string): string {
  spendText(text.length);
  if (NOT_TEXT.test(text) || /[^\P{C}\n]| \n/u.test(text) || (text.includes('\n') && text.endsWith(' ')))
    return quote(text);
  if (!text.includes('\n')) return NOT_PLAIN.test(text) ? `'${text.replaceAll("'", "''")}'` : text;
  const chomping = !text.endsWith('\n') ? '-' : text === '\n' || text.endsWith('\n\n') ? '+' : '';
  const lines = text.replace(/\n$/, '').split('\n');
  spendText(lines.length * margin.length);
  return [`|${/^[ \n]/.test(text) ? '2' : ''}${chomping}`, ...lines.map((line) => line && margin + line)].join('\n');
}

const natural = new Intl.Collator('en', { numeric: true });

/** Sorts keys by their characters, except that numbers in them compare by value. */
function yamlEntries(dict: Dict): [string, Value][] {
  const stem = (key: string): string => key.replace(/\d+/g, '0');
  return sortedEntries(dict).sort(([a], [b]) => (stem(a) === stem(b) ? natural.compare(a, b) : 0));
}

/** sigs.k8s.io/yaml, with no final newline and with long lines left whole. */
export function toYaml(value: Value, margin = '', depth = 0): string {
  const inner = descend(depth);
  const deeper = `${margin}  `;
  spendText(margin.length);
  if (value instanceof Struct) return toYaml(value.data, margin, inner);
  if (typeof value === 'string') return yamlText(value, margin || '  ');
  if (Array.isArray(value)) return value.map((item) => `- ${toYaml(item, deeper, inner)}`).join(`\n${margin}`) || '[]';
  if (!(value instanceof Map))
    return typeof value === 'number' && !Number.isSafeInteger(value) ? show(value) : String(value);
  const entries = yamlEntries(value).map(([key, entry]) => {
    const item = entry instanceof Struct ? entry.data : entry;
    const name = key.includes('\n') ? quote(key) : yamlText(key, '');
    if (Array.isArray(item) && item.length > 0) return `${name}:\n${margin}${toYaml(item, margin, inner)}`;
    return `${name}:${item instanceof Map && item.size > 0 ? `\n${deeper}` : ' '}${toYaml(item, deeper, inner)}`;
  });
  return entries.join(`\n${margin}`) || '{}';
}
