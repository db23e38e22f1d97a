export const idsOf = <Id>(items: readonly { id: Id }[]): Id[] => items.map(({ id }) => id);

export const mapById = <Item extends { id: unknown }>(items: readonly Item[]): Map<Item['id'], Item> =>
  new Map(items.map((item) => [item.id, item]));

/** Without repeats, in the order of first appearance. */
export const unique = <Item>(items: Iterable<Item>): Item[] => [...new Set(items)];
