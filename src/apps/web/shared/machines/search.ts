import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { compareText } from '../../state/live.ts';

const texts = new WeakMap<MachineSummary, string>();

function searchableText(machine: MachineSummary): string {
  let text = texts.get(machine);
  if (text === undefined) {
    const { name, macs, address, product, serial, claim, labels } = machine;
    const spellings = macs.flatMap((mac) => [mac, mac.replaceAll(':', '-'), mac.replaceAll(':', '')]);
    text = [name, ...spellings, address, product, serial, claim, ...Object.entries(labels).flat()]
      .join('\n')
      .toLowerCase();
    texts.set(machine, text);
  }
  return text;
}

function unquote(value: string): string {
  return /^".*"$/s.test(value) ? value.slice(1, -1).replace(/\\(.)/g, '$1') : value;
}

export function searchTerms(search: string): string[] {
  return search.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? [];
}

/**
 * All terms must match. `KEY=VALUE` and `KEY!=VALUE` test a label, and several values for one key are alternatives.
 * Anything else is looked for in the name, the addresses, the model, the serial and the labels.
 */
export function matchesSearch(search: string): (machine: MachineSummary) => boolean {
  const wanted = new Map<string, string[]>();
  const tests: ((machine: MachineSummary) => boolean)[] = [];
  for (const term of searchTerms(search)) {
    const [, key, not, given = ''] = /^([\w./-]+)(!?)=(.*)$/s.exec(term) ?? [];
    const value = unquote(key ? given : term.toLowerCase());
    if (!key) tests.push((machine) => searchableText(machine).includes(value));
    else if (not) tests.push(({ labels }) => labels[key] !== value);
    else wanted.set(key, [...(wanted.get(key) ?? []), value]);
  }
  for (const [key, values] of wanted) tests.push(({ labels }) => values.includes(labels[key] as string));
  return (machine) => tests.every((test) => test(machine));
}

/** A label as a search term. */
export function labelTerm(key: string, value: string): string {
  return `${key}=${/[\s"]/.test(value) ? JSON.stringify(value) : value}`;
}

/** The values of each label, sorted. */
export function labelValues(machines: MachineSummary[]): Map<string, string[]> {
  const values = new Map<string, Set<string>>();
  for (const { labels } of machines)
    for (const [key, value] of Object.entries(labels))
      values.set(key, (values.get(key) ?? new Set<string>()).add(value));
  return new Map(
    [...values].sort(([a], [b]) => compareText(a, b)).map(([key, each]) => [key, [...each].sort(compareText)]),
  );
}
