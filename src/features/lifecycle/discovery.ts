import { normalizeMac } from '../../contract/schema/addresses.ts';
import type { DiscoverySettings } from '../../contract/schema/discovery.ts';
import { formatError, IngotError } from '../../contract/schema/errors.ts';
import { macsOf } from '../../contract/schema/hardware.ts';
import { fixedDisks, type Inventory, passes } from '../../contract/schema/inventory.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { lockHardware, storeTransition } from '../hardware/moves.ts';
import { readFacts } from '../power/facts.ts';
import { applyVerb } from './targets.ts';
import { rules } from './verbs.ts';

const UNREVIEWED =
  "phase = 'discovered' and status ? 'inventory' and status->'discovery'->'reviewed' is null and status ? 'discovery'";

// It asked for its script, and no agent ever came.
const ABANDONED =
  "phase = 'discovered' and status ? 'discovery' and not status ? 'inventory' and created_at < now() - interval '1 hour'";

const portsOf = ({ nics }: Inventory): string[] =>
  [...new Set(nics.flatMap(({ mac }) => normalizeMac(mac) ?? []))].filter((mac) => mac !== '00:00:00:00:00:00');

/**
 * A known machine that this one may be, after a change of NIC or board: one with a port of it, or one in use with a
 * disk of it. A UUID proves nothing, since whole batches of boards share one.
 */
async function lookalike(tx: Transaction, id: string, inventory: Inventory): Promise<string | undefined> {
  const [other] = await tx.query<{ name: string }>(
    `select name from hardware where id <> $1 and phase <> 'discovered' and (
       id in (select hardware_id from hardware_identifiers where value = any($2))
       or (phase = 'in-use' or spec->'protected' is not null) and (
         jsonb_path_query_array(status, '$.inventory.disks[*].serial') || jsonb_path_query_array(spec::jsonb, '$.disks[*].serial')) ?| $3)
     order by name limit 1`,
    [id, portsOf(inventory), fixedDisks(inventory).flatMap(({ serial }) => serial || [])],
  );
  return other?.name;
}

async function acceptByRule(
  tx: Transaction,
  row: HardwareRow,
  options: NonNullable<Rules[number]['accept']>,
): Promise<void> {
  const { id, name, status } = row;
  const request = { ...options, bmcUser: status.inventory?.bmc && options.bmcUser, hardware: [id], confirm: true };
  await tx.query('savepoint rule');
  const accept = async (): Promise<unknown> => {
    // The wipe would restart it through that BMC, and no person has confirmed that.
    if (row.spec.bmc && !(await readFacts(tx, id))?.hasAgent)
      throw new IngotError('conflict', `${name} has left the agent, and may be running a system of its own`);
    return applyVerb(tx, rules.accept, request);
  };
  await accept().catch(async (error: unknown) => {
    if (!(error instanceof IngotError) || error.cause) throw error;
    await tx.query('rollback to rule');
    await addEvents(tx, [
      {
        kind: 'Hardware',
        recordId: id,
        name,
        type: 'not-accepted',
        message: `a rule matches, but ${formatError(error)}`,
      },
    ]);
  });
}

type Rules = NonNullable<DiscoverySettings['rules']>;

/** Once, when its first inventory has come: gives the record the machine's other ports, and applies the Network's rules. */
async function review(tx: Transaction, id: string): Promise<void> {
  const [row] = await lockHardware(tx, [id]);
  const { inventory, discovery, standing } = row?.status ?? {};
  if (!row || !inventory || !discovery || discovery.reviewed || standing !== 'discovered') return;
  const [network] = await tx.query<{ rules: Rules | null }>(
    "select spec->'discovery'->'rules' as rules from networks where name = $1 and spec->'discovery'->>'enabled' = 'true'",
    [discovery.network],
  );
  const matching = (network?.rules ?? []).filter(({ match }) => match.every((test) => passes(inventory, test)));
  const resembles = await lookalike(tx, id, inventory);
  // An installed system would wait for DHCP on ports that have no cable.
  const others = portsOf(inventory).filter((mac) => !resembles && !macsOf(row.spec).includes(mac));
  const reviewed = await storeTransition(tx, row, {
    type: 'inventoried',
    message: `has ${fixedDisks(inventory).length} disks and ${inventory.nics.length} ports${resembles ? `, and may be ${resembles}` : ''}`,
    labels: Object.assign({}, ...matching.map(({ labels }) => labels), row.labels),
    spec: { interfaces: [...row.spec.interfaces, ...others.map((mac) => ({ mac, dhcp: false }))].slice(0, 256) },
    status: { discovery: { ...discovery, reviewed: true, resembles } },
  });
  const options = matching.find(({ accept }) => accept)?.accept;
  if (options) await acceptByRule(tx, reviewed, options);
}

export async function sweepDiscovered(db: Database): Promise<void> {
  const due = await db.query<{ id: string; reported: boolean }>(
    `select id, status ? 'inventory' as reported from hardware where ${UNREVIEWED} or ${ABANDONED} order by random() limit 200`,
  );
  for (const { id, reported } of due) {
    await db.transaction(async (tx) => {
      if (reported) return review(tx, id);
      await tx.query(`delete from hardware where id = $1 and ${ABANDONED}`, [id]);
      tx.changed('Hardware', id);
    });
  }
}
