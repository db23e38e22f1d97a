import { formatBytes } from '../../contract/protocol/scalars.ts';
import { counted, expandSelector, OPERATOR_SIGNS, type Selector } from '../../contract/schema/fleet.ts';
import { type Inventory, type InventoryTest, measure, passes } from '../../contract/schema/inventory.ts';
import { Parameters, type Queryable } from '../../platform/db/database.ts';
import { parseSelector, type Requirement, selectorSql } from '../../platform/records/selector.ts';
import { inventoryColumn, labelCondition, meetsInventory } from './selection.ts';

// Explains which parts of a selector rule machines out, and how many each.

const MAX_EXAMPLES = 3;

function formatRequirement({ key, values, negated }: Requirement): string {
  if (!values) return `${negated ? '!' : ''}${key}`;
  if (values.length === 1) return `${key}${negated ? '!=' : '='}${values[0]}`;
  return `${key} ${negated ? 'notin' : 'in'} (${values.join(',')})`;
}

async function unmetLabels(db: Queryable, selector: Selector | undefined): Promise<string[]> {
  const { labels = {} } = expandSelector(selector);
  const terms =
    typeof labels === 'string'
      ? parseSelector(labels)
      : Object.entries(labels).map(([key, value]) => ({ key, values: [value], negated: false }));
  const sql = new Parameters();
  const failing = selectorSql(terms, sql.bind).map((condition) => `count(*) filter (where not ${condition})`);
  const [row] = await db.query<{ counts: number[] }>(
    `select array[${['count(*)', ...failing]}]::int[] as counts from hardware`,
    sql.values,
  );
  const [total = 0, ...counts] = row?.counts ?? [];
  if (total === 0) return ['there are no machines'];
  return terms.flatMap((term, at) =>
    counts[at] ? `${formatRequirement(term)} rules out ${counts[at]} of ${total}` : [],
  );
}

function unmetTest(inventories: Inventory[], test: InventoryTest): string[] {
  const found = inventories.filter((each) => !passes(each, test)).map((each) => measure(each, test.field));
  if (found.length === 0) return [];
  const field = test.field.replace('inventory.', '');
  const shown = (value: number | string[]): string => {
    if (typeof value !== 'number') return value[0] || 'none';
    if (field === 'memory') return formatBytes(value);
    return /^(storage|largestDisk)$/.test(field) ? `${Number((value / 1e9).toFixed(1))} GB` : String(value);
  };
  // The nearest misses come first.
  const order = test.op.startsWith('l') ? 1 : -1;
  const examples = [...new Set(found.toSorted((a, b) => order * (Number(a) - Number(b)) || 0).map(shown))];
  const some = examples.slice(0, MAX_EXAMPLES).join(', ') + (examples.length > MAX_EXAMPLES ? ', ...' : '');
  return [`${field}${OPERATOR_SIGNS[test.op]}${test.value} rules out ${found.length} (found: ${some})`];
}

/** How many machines match, and a clause for each test that other machines fail. */
export async function shortfallOf(
  db: Queryable,
  selector: Selector | undefined,
): Promise<{ matches: number; unmet: string[] }> {
  const sql = new Parameters();
  const rows = await db.query<{ inventory: Inventory | null }>(
    `select ${inventoryColumn([selector])} from hardware where ${labelCondition(selector, sql)} order by name`,
    sql.values,
  );
  if (rows.length === 0) return { matches: 0, unmet: await unmetLabels(db, selector) };
  const { match = [] } = expandSelector(selector);
  const inventories = rows.flatMap(({ inventory }) => inventory ?? []);
  const unknown = match.length > 0 ? rows.length - inventories.length : 0;
  return {
    matches: rows.filter(({ inventory }) => meetsInventory(selector, inventory)).length,
    unmet: [
      ...match.flatMap((test) => unmetTest(inventories, test)),
      ...(unknown > 0 ? [`${counted(unknown, 'has', 'have')} sent no inventory`] : []),
    ],
  };
}
