// What a claim could get, for those who cannot list the machines: a project sees none until it holds them.

import { BLOCKERS, isFlag } from '../../contract/schema/blocker.ts';
import type { ArchitectureName } from '../../contract/schema/boot-image.ts';
import { fittedMemory } from '../../contract/schema/capacity.ts';
import { unique } from '../../contract/schema/collections.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import type { PoolQuestion, PoolSurvey } from '../../contract/schema/pool.ts';
import { Parameters, type Queryable } from '../../platform/db/database.ts';
import { allowedMachines } from './allowed.ts';
import { allowsSql } from './availability.ts';
import { checkSelector, inventoryColumn, labelCondition, meetsInventory } from './selection.ts';
import { shapeCondition, shapesFor } from './shapes.ts';
import { heldSql } from './store.ts';

type Domain = PoolSurvey['domains'][number];

/** Machines that are alike in all that is asked. */
interface Group {
  domain: string | null;
  state: 'free' | 'wiping' | 'claimed';
  arch: ArchitectureName;
  cpuThreads: number | null;
  memory: number | null;
  inventory: Inventory | null;
  count: number;
}

const RETURNING = `phase = 'wiping' and status->>'standing' = 'accepted' and not blockers && '{${BLOCKERS.claim.filter(isFlag).filter((flag) => flag !== 'switchingOff')}}'`;

async function groupsOf(db: Queryable, { selector, exclude = [], topologyKey = '' }: PoolQuestion): Promise<Group[]> {
  const allowed = await allowedMachines(db);
  const shapes = await shapesFor(db, selector, allowed.selector);
  const sql = new Parameters();
  const groups = await db.query<Group>(
    `select *, count(*)::int from (
       select labels->>${sql.bind(topologyKey)} as domain, spec->>'arch' as arch,
         case when ${allowsSql('claim')} then 'free' when ${RETURNING} then 'wiping'
           when claim_id is not null and ${heldSql(db.scope, sql.bind)} then 'claimed' end as state,
         seen."cpuThreads", seen.memory, ${inventoryColumn([selector, allowed.selector])}
       from hardware left join lateral (
         select observed#>'{inventory,cpuThreads}' as "cpuThreads", observed#>'{inventory,memory}' as memory
         from observations where hardware_id = hardware.id) seen on true
       where ${labelCondition(selector, sql)} and ${allowed.condition(sql)} and ${shapeCondition(shapes, sql)}
         and id <> all(${sql.bind(exclude)})
     ) machines where state is not null group by 1, 2, 3, 4, 5, 6 order by domain`,
    sql.values,
  );
  return groups.filter(
    ({ inventory }) => meetsInventory(selector, inventory) && meetsInventory(allowed.selector, inventory),
  );
}

export async function surveyPool(db: Queryable, question: PoolQuestion): Promise<PoolSurvey> {
  checkSelector(question.selector, 'selector');
  const groups = await groupsOf(db, question);
  const domains = new Map<string | null, Domain>();
  let least: PoolSurvey['least'];
  for (const { domain, state, count, cpuThreads, memory } of groups) {
    const counts = domains.get(domain) ?? { name: domain ?? undefined, free: 0, wiping: 0, claimed: 0 };
    domains.set(domain, { ...counts, [state]: counts[state] + count });
    if (cpuThreads && memory)
      least = {
        cpuThreads: Math.min(cpuThreads, least?.cpuThreads ?? Infinity),
        memory: Math.min(fittedMemory(memory), least?.memory ?? Infinity),
      };
  }
  return { domains: [...domains.values()], architectures: unique(groups.map(({ arch }) => arch)).sort(), least };
}
