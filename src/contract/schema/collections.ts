export const idsOf = <Id>(items: readonly { id: Id }[]): Id[] => items.map(({ id }) => id);

export const mapById = <Item extends { id: unknown }>(items: readonly Item[]): Map<Item['id'], Item> =>
  new Map(items.map((item) => [item.id, item]));

/** Without repeats, in the order of first appearance. */
export const unique = <Item>(items: Iterable<Item>): Item[] => [...new Set(items)];

/** A copy as it will read back from the database or a request: without undefined fields. */
export function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

export const mapValues = <A, B>(record: Record<string, A>, map: (value: A, key: string) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
