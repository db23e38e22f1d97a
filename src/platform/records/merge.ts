import { isDeepStrictEqual } from 'node:util';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';

// The three-way merge behind every apply. What a document names is set, what it named last time and names no longer
// is removed, null removes a field, and all else stays. It runs before validation, so a document may hold anything.

export type Mapping = Record<string, unknown>;

/** How a field merges. By default a mapping merges key by key, and anything else is a single value. */
export interface MergeRules {
  /** It is a single value, also if it is a mapping. */
  whole?: boolean;
  fields?: Record<string, MergeRules>;
  /** For a mapping whose keys are the user's own: the rules of each value. */
  values?: MergeRules;
  list?: ListRules;
  /** Spells out a shorthand, so that it can be compared with what is stored. */
  expand?(given: unknown): unknown;
  /** Whether this stored value outlasts being left out of its mapping. */
  kept?(stored: unknown): boolean;
  /** The stored fields that cannot stand beside the given ones, and go unless the document names them too. */
  displaced?(given: Mapping, stored: Mapping): string[];
  /** Whether a field that was taken out must stay whole, because `rest`, which others have set, is wrong without it. */
  staysWhole?(rest: unknown, stored: unknown): boolean;
}

export interface ListRules {
  item: MergeRules;
  /** Tests for two items being the same one, the surest first. */
  matchers: ((a: Mapping, b: Mapping) => boolean)[];
  /** Whether a new item can take this one's place, as a new MAC takes that of a port. */
  replaceable(item: Mapping): boolean;
  /**
   * Whether an item's place gives it its meaning. The document's items then come first, and one that takes another's
   * place keeps nothing of it.
   */
  positional?: boolean;
  /** Mends what the named items imply for the others. */
  settle?(items: MergedItem[]): unknown[];
}

export interface MergedItem {
  value: unknown;
  given?: unknown;
  stored?: unknown;
}

export interface Sides {
  given: unknown;
  stored: unknown;
  /** What the same document said last time. */
  said: unknown;
  /** What other documents say, whose fields this one cannot remove by leaving them out. */
  spared: unknown[];
}

export interface MergeNotes {
  /** The fields that were taken out and stay all the same, by the rules `kept` and `staysWhole`. */
  kept: string[];
  stayed: string[];
  /** The fields that go because they were taken out. */
  removed: string[];
  /** By the field of each item of a merged list: its field in the document. */
  moved: Record<string, string>;
}

interface Merged {
  value: unknown;
  /** The shape of `value`, with `true` at each field that the document names. */
  named?: unknown;
}

const fieldOf = (holder: unknown, key: string): unknown =>
  isMapping(holder) && Object.hasOwn(holder, key) ? holder[key] : undefined;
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

/** For each stored item, what an earlier document said of it. */
function byStoredItem(said: unknown, stored: unknown[], { matchers }: ListRules): unknown[] {
  const partners = match(itemsOf(said), stored, matchers.slice(0, 1));
  return stored.map((_, at) => itemsOf(said)[partners.indexOf(at)]);
}

/**
 * For each given item, the index of the stored one that it is or replaces. A new item replaces one that the document
 * has dropped. It replaces the one in its place if none of the document's items is a stored one.
 */
export function pairItems(
  rules: ListRules,
  given: unknown[],
  stored: unknown[],
  said: unknown,
): (number | undefined)[] {
  const partners = match(given, stored, rules.matchers);
  const placesOf = (items: unknown[]): number[] =>
    items.flatMap((item, at) => (isMapping(item) && rules.replaceable(item) ? at : []));
  const [givenPlaces, storedPlaces] = [placesOf(given), placesOf(stored)];
  const isStranger =
    (rules.positional && said === undefined) || givenPlaces.every((index) => partners[index] === undefined);
  const past = byStoredItem(said, stored, rules);
  for (const [rank, index] of givenPlaces.entries()) {
    if (partners[index] !== undefined) continue;
    const free = storedPlaces.filter((at) => !partners.includes(at));
    const dropped = free.filter((at) => past[at] !== undefined);
    const inPlace = free.find((at) => at === storedPlaces[rank]);
    if (rules.positional && rank === 0) partners[index] = inPlace;
    else partners[index] = dropped.find((at) => at === inPlace) ?? dropped[0] ?? (isStranger ? inPlace : undefined);
  }
  return partners;
}

function mergeList(rules: ListRules, sides: Sides, path: Path, notes: MergeNotes): Merged {
  const given = itemsOf(sides.given).map((item) => rules.item.expand?.(item) ?? item);
  const stored = itemsOf(sides.stored);
  const partners = pairItems(rules, given, stored, sides.said);
  const matched = match(given, stored, rules.matchers);
  const past = byStoredItem(sides.said, stored, rules);
  const others = sides.spared.map((list) => byStoredItem(list, stored, rules));
  const sparedAt = (at: number): unknown[] => others.map((items) => items[at]).filter(isDefined);

  const waiting = given.map((item, index) => {
    const at = (rules.positional ? matched : partners)[index] ?? -1;
    const own = { given: item, stored: stored[at], said: past[at], spared: sparedAt(at) };
    return { ...own, ...merge(rules.item, own, [...path, index], notes), index };
  });
  const items: (MergedItem & Merged & { index?: number })[] = rules.positional ? waiting.splice(0) : [];
  // The document's items fill the places of their partners, in the document's order.
  for (const [at, value] of stored.entries()) {
    if (partners.includes(at))
      items.push(...waiting.splice(0, waiting.findIndex(({ index }) => partners[index] !== undefined) + 1));
    else if (past[at] === undefined || sparedAt(at).length > 0) items.push({ value, stored: value });
    else notes.removed.push(fieldName([...path, at]));
  }
  items.push(...waiting);
  for (const [at, { index }] of items.entries())
    notes.moved[fieldName([...path, at])] = `${fieldName(path)}[${index ?? `stored ${at}`}]`;
  return { value: rules.settle?.(items) ?? items.map(({ value }) => value), named: items.map(({ named }) => named) };
}

function mergeMapping(rules: MergeRules, sides: Sides, path: Path, notes: MergeNotes): Merged {
  const given = isMapping(sides.given) ? sides.given : {};
  const stored = isMapping(sides.stored) ? sides.stored : {};
  const displaced = rules.displaced?.(given, stored) ?? [];
  const [values, names]: [[string, unknown][], [string, unknown][]] = [[], []];
  for (const key of new Set([...Object.keys(given), ...Object.keys(stored)])) {
    const own = {
      given: fieldOf(given, key),
      stored: fieldOf(stored, key),
      said: fieldOf(sides.said, key),
      spared: sides.spared.map((other) => fieldOf(other, key)).filter(isDefined),
    };
    if (own.given === undefined && displaced.includes(key)) continue;
    const inner = (fieldOf(rules.fields, key) as MergeRules | undefined) ?? rules.values ?? {};
    const isKept = sides.given !== undefined && own.given === undefined && inner.kept?.(own.stored);
    const { value, named }: Merged = isKept ? { value: own.stored } : merge(inner, own, [...path, key], notes);
    if (isKept && own.said !== undefined && value !== undefined && value !== MASK)
      notes.kept.push(fieldName([...path, key]));
    // A null that removes nothing keeps its key, so that the schema can refuse a misspelt one.
    if (value !== undefined || (own.given === null && own.stored === undefined && !rules.values))
      values.push([key, value]);
    if (named !== undefined) names.push([key, named]);
  }
  return { value: Object.fromEntries(values), named: Object.fromEntries(names) };
}

/** What stays of a field that the document does not name. */
function remainder(rules: MergeRules, sides: Sides, path: Path, notes: MergeNotes): unknown {
  const { stored, said, spared } = sides;
  if (said === undefined) return stored;
  let rest: unknown;
  if (rules.list && Array.isArray(stored)) rest = mergeList(rules.list, sides, path, notes).value;
  else if (!rules.whole && isMapping(stored) && isMapping(said)) rest = mergeMapping(rules, sides, path, notes).value;
  else return spared.length === 0 && isDeepStrictEqual(said, stored) ? undefined : stored;
  if (Object.keys(Object(rest)).length === 0) return undefined;
  if (!rules.staysWhole?.(rest, stored)) return rest;
  notes.stayed.push(fieldName(path));
  return stored;
}

export function merge(rules: MergeRules, sides: Sides, path: Path, notes: MergeNotes): Merged {
  if (sides.given === undefined) {
    const earlier = notes.removed.length;
    const value = remainder(rules, sides, path, notes);
    if (value === sides.stored) notes.removed.splice(earlier);
    else if (value === undefined) notes.removed.splice(earlier, Infinity, fieldName(path));
    return { value };
  }
  // Free-form data may hold a null of its own, which `get` then prints.
  if (sides.given === null) return { value: sides.stored === null ? null : undefined };
  const given = rules.expand?.(sides.given) ?? sides.given;
  if (rules.list && Array.isArray(given)) return mergeList(rules.list, { ...sides, given }, path, notes);
  if (!rules.whole && isMapping(given)) return mergeMapping(rules, { ...sides, given }, path, notes);
  return { value: given, named: true };
}

/** The `named` fields of a stored value, to be the next merge's `said`. Like that value, it has masks for secrets. */
export function namedPart(value: unknown, named: unknown): unknown {
  if (Array.isArray(named) && Array.isArray(value))
    return named.flatMap((item, at) => (item === undefined ? [] : [namedPart(value[at], item)]));
  if (!isMapping(named) || !isMapping(value)) return value;
  return Object.fromEntries(Object.entries(named).map(([key, inner]) => [key, namedPart(fieldOf(value, key), inner)]));
}

/** For `displaced`: of these fields a mapping has one at most. */
export function rivals(given: Mapping, stored: Mapping, ...fields: string[]): string[] {
  return fields.some((field) => given[field] != null && stored[field] === undefined) ? fields : [];
}
