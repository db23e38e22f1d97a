import { isDeepStrictEqual } from 'node:util';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';

// The three-way merge of every apply. A field that a document names is set. A field that it named last time and now
// leaves out is removed, and so is one set to null. All others stay. It runs before validation, so expect any value.

export type Mapping = Record<string, unknown>;

/** How a field merges. By default a mapping merges key by key, and anything else is a single value. */
export interface MergeRules {
  /** The field is a single value, even if it is a mapping. */
  whole?: boolean;
  fields?: Record<string, MergeRules>;
  /** For a mapping whose keys are the user's own: the rules of each value. */
  values?: MergeRules;
  list?: ListRules;
  /** Expands a shorthand, so that it can be compared with what is stored. */
  expand?(given: unknown): unknown;
  /** Whether this stored value stays when the document leaves it out of its mapping. */
  kept?(stored: unknown): boolean;
  /** The stored fields that conflict with the given ones. They are removed unless the document names them too. */
  displaced?(given: Mapping, stored: Mapping): string[];
  /** Whether a field that the document dropped must stay whole, because `rest`, which others set, is wrong alone. */
  staysWhole?(rest: unknown, stored: unknown): boolean;
}

export interface ListRules {
  item: MergeRules;
  /** Tests of whether two items are the same one, the most reliable first. */
  matchers: ((a: Mapping, b: Mapping) => boolean)[];
  /** Whether a new item can replace this one, as when a port gets a new MAC. */
  replaceable(item: Mapping): boolean;
  /**
   * Whether an item's position has a meaning. The document's items then come first, and an item that replaces
   * another inherits none of its fields.
   */
  positional?: boolean;
  /** Adjusts the merged list, where the document's items affect the others. */
  settle?(items: MergedItem[]): unknown[];
}

export interface MergedItem {
  value: unknown;
  given?: unknown;
  stored?: unknown;
}

interface MergeInputs {
  given: unknown;
  stored: unknown;
  /** What the same document applied last time. */
  lastApplied: unknown;
  /** What other documents last applied. This document cannot remove their fields by leaving them out. */
  otherSources: unknown[];
}

export interface MergeNotes {
  /** The fields that the document dropped and that stay anyway, by the rules `kept` and `staysWhole`. */
  kept: string[];
  stayed: string[];
  /** The fields that are removed because the document dropped them. */
  removed: string[];
  /** Maps each item of a merged list to its place in the document, both as field names. */
  moved: Record<string, string>;
}

interface Merged {
  value: unknown;
  /** The shape of `value`, with `true` at each field that the document names. */
  named?: unknown;
}

const fieldOf = (parent: unknown, key: string): unknown =>
  isMapping(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
const itemsOf = (list: unknown): unknown[] => (Array.isArray(list) ? list : []);
const isDefined = (value: unknown): boolean => value !== undefined;

/** For each of `items`, the index of the same item in `stored`. */
function match(items: unknown[], stored: unknown[], matchers: ListRules['matchers']): (number | undefined)[] {
  const partners: (number | undefined)[] = items.map(() => undefined);
  const taken = new Set<number>();
  for (const isSame of matchers) {
    for (const [index, item] of items.entries()) {
      if (partners[index] !== undefined || !isMapping(item)) continue;
      const at = stored.findIndex((other, place) => !taken.has(place) && isMapping(other) && isSame(item, other));
      if (at < 0) continue;
      partners[index] = at;
      taken.add(at);
    }
  }
  return partners;
}

/** For each stored item, the same item in an earlier document. */
function byStoredItem(lastApplied: unknown, stored: unknown[], { matchers }: ListRules): unknown[] {
  const partners = match(itemsOf(lastApplied), stored, matchers.slice(0, 1));
  return stored.map((_, at) => itemsOf(lastApplied)[partners.indexOf(at)]);
}

/**
 * For each given item, the index of the stored item that it matches or replaces. A new item replaces one that the
 * document has dropped. If none of the document's items matches, it replaces the item at the same position.
 */
export function pairItems(
  rules: ListRules,
  given: unknown[],
  stored: unknown[],
  lastApplied: unknown,
): (number | undefined)[] {
  const partners = match(given, stored, rules.matchers);
  const placesOf = (items: unknown[]): number[] =>
    items.flatMap((item, at) => (isMapping(item) && rules.replaceable(item) ? at : []));
  const [givenPlaces, storedPlaces] = [placesOf(given), placesOf(stored)];
  const isUnrelated =
    (rules.positional && lastApplied === undefined) || givenPlaces.every((index) => partners[index] === undefined);
  const past = byStoredItem(lastApplied, stored, rules);
  for (const [rank, index] of givenPlaces.entries()) {
    if (partners[index] !== undefined) continue;
    const free = storedPlaces.filter((at) => !partners.includes(at));
    const dropped = free.filter((at) => past[at] !== undefined);
    const inPlace = free.find((at) => at === storedPlaces[rank]);
    if (rules.positional && rank === 0) partners[index] = inPlace;
    else partners[index] = dropped.find((at) => at === inPlace) ?? dropped[0] ?? (isUnrelated ? inPlace : undefined);
  }
  return partners;
}

function mergeList(rules: ListRules, inputs: MergeInputs, path: Path, notes: MergeNotes): Merged {
  const given = itemsOf(inputs.given).map((item) => rules.item.expand?.(item) ?? item);
  const stored = itemsOf(inputs.stored);
  const partners = pairItems(rules, given, stored, inputs.lastApplied);
  const matched = match(given, stored, rules.matchers);
  const past = byStoredItem(inputs.lastApplied, stored, rules);
  const others = inputs.otherSources.map((list) => byStoredItem(list, stored, rules));
  const otherSourcesAt = (at: number): unknown[] => others.map((items) => items[at]).filter(isDefined);

  const pending = given.map((item, index) => {
    const at = (rules.positional ? matched : partners)[index] ?? -1;
    const own = { given: item, stored: stored[at], lastApplied: past[at], otherSources: otherSourcesAt(at) };
    return { ...own, ...merge(rules.item, own, [...path, index], notes), index };
  });
  const items: (MergedItem & Merged & { index?: number })[] = rules.positional ? pending.splice(0) : [];
  // The document's items fill the places of their partners, in the document's order.
  for (const [at, value] of stored.entries()) {
    if (partners.includes(at))
      items.push(...pending.splice(0, pending.findIndex(({ index }) => partners[index] !== undefined) + 1));
    else if (past[at] === undefined || otherSourcesAt(at).length > 0) items.push({ value, stored: value });
    else notes.removed.push(fieldName([...path, at]));
  }
  items.push(...pending);
  for (const [at, { index }] of items.entries())
    notes.moved[fieldName([...path, at])] = `${fieldName(path)}[${index ?? `stored ${at}`}]`;
  return { value: rules.settle?.(items) ?? items.map(({ value }) => value), named: items.map(({ named }) => named) };
}

function mergeMapping(rules: MergeRules, inputs: MergeInputs, path: Path, notes: MergeNotes): Merged {
  const given = isMapping(inputs.given) ? inputs.given : {};
  const stored = isMapping(inputs.stored) ? inputs.stored : {};
  const displaced = rules.displaced?.(given, stored) ?? [];
  const [values, names]: [[string, unknown][], [string, unknown][]] = [[], []];
  for (const key of new Set([...Object.keys(given), ...Object.keys(stored)])) {
    const own = {
      given: fieldOf(given, key),
      stored: fieldOf(stored, key),
      lastApplied: fieldOf(inputs.lastApplied, key),
      otherSources: inputs.otherSources.map((other) => fieldOf(other, key)).filter(isDefined),
    };
    if (own.given === undefined && displaced.includes(key)) continue;
    const inner = (fieldOf(rules.fields, key) as MergeRules | undefined) ?? rules.values ?? {};
    const isKept = inputs.given !== undefined && own.given === undefined && inner.kept?.(own.stored);
    const { value, named }: Merged = isKept ? { value: own.stored } : merge(inner, own, [...path, key], notes);
    if (isKept && own.lastApplied !== undefined && value !== undefined && value !== MASK)
      notes.kept.push(fieldName([...path, key]));
    // A null that removes nothing keeps its key, so that the schema can refuse a misspelt one.
    if (value !== undefined || (own.given === null && own.stored === undefined && !rules.values))
      values.push([key, value]);
    if (named !== undefined) names.push([key, named]);
  }
  return { value: Object.fromEntries(values), named: Object.fromEntries(names) };
}

/** What stays of a field that the document does not name. */
function remainder(rules: MergeRules, inputs: MergeInputs, path: Path, notes: MergeNotes): unknown {
  const { stored, lastApplied, otherSources } = inputs;
  if (lastApplied === undefined) return stored;
  let rest: unknown;
  if (rules.list && Array.isArray(stored)) rest = mergeList(rules.list, inputs, path, notes).value;
  else if (!rules.whole && isMapping(stored) && isMapping(lastApplied))
    rest = mergeMapping(rules, inputs, path, notes).value;
  else return otherSources.length === 0 && isDeepStrictEqual(lastApplied, stored) ? undefined : stored;
  if (Object.keys(Object(rest)).length === 0) return undefined;
  if (!rules.staysWhole?.(rest, stored)) return rest;
  notes.stayed.push(fieldName(path));
  return stored;
}

export function merge(rules: MergeRules, inputs: MergeInputs, path: Path, notes: MergeNotes): Merged {
  if (inputs.given === undefined) {
    const earlier = notes.removed.length;
    const value = remainder(rules, inputs, path, notes);
    if (value === inputs.stored) notes.removed.splice(earlier);
    else if (value === undefined) notes.removed.splice(earlier, Infinity, fieldName(path));
    return { value };
  }
  // Free-form data may hold a null of its own, which `get` then prints.
  if (inputs.given === null) return { value: inputs.stored === null ? null : undefined };
  const given = rules.expand?.(inputs.given) ?? inputs.given;
  if (rules.list && Array.isArray(given)) return mergeList(rules.list, { ...inputs, given }, path, notes);
  if (!rules.whole && isMapping(given)) return mergeMapping(rules, { ...inputs, given }, path, notes);
  return { value: given, named: true };
}

/** The `named` fields of a stored value, which become the next merge's `lastApplied`. Secrets in it are masked. */
export function namedPart(value: unknown, named: unknown): unknown {
  if (Array.isArray(named) && Array.isArray(value))
    return named.flatMap((item, at) => (item === undefined ? [] : [namedPart(value[at], item)]));
  if (!isMapping(named) || !isMapping(value)) return value;
  return Object.fromEntries(Object.entries(named).map(([key, inner]) => [key, namedPart(fieldOf(value, key), inner)]));
}

/** For `displaced`: a mapping may have only one of these fields. */
export function exclusiveFields(given: Mapping, stored: Mapping, ...fields: string[]): string[] {
  return fields.some((field) => given[field] != null && stored[field] === undefined) ? fields : [];
}
