import { macsOf } from '../../contract/schema/hardware.ts';
import type { CheckReport, Exchange } from '../../contract/schema/hardware-check.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { version } from '../../platform/system/package.ts';
import { type BmcTarget, powerStatuses } from '../bmc/index.ts';
import type { HardwareRow } from '../hardware/index.ts';
import { scrubExchange } from './scrub/exchanges.ts';
import { Scrubber } from './scrub/text.ts';
import { addExchanges, type CheckRow, readCheck, readExchanges } from './store.ts';
import { resultsOf, stateOf } from './view.ts';

// More than one step of a check reads a resource, so a replay needs this many to show a later change at the right step.
const MAX_REPEATS = 20;

function scrubberFor({ salt }: CheckRow, { id, name, spec, status }: HardwareRow, target?: BmcTarget): Scrubber {
  const { system, disks = [] } = status.inventory ?? {};
  const serials = [
    system?.serial,
    system?.boardSerial,
    system?.chassisSerial,
    ...disks.flatMap(({ serial, wwn }) => [serial, wwn]),
  ];
  return new Scrubber({
    salt,
    id,
    macs: macsOf(spec),
    secrets: [target?.password, target?.kgKey],
    names: [name, spec.hostname, target?.host, target?.username, ...serials],
  });
}

/** Stores a session's exchanges with the BMC of a machine that is being checked. Nothing private is stored. */
export async function recordExchanges(db: Queryable, machine: HardwareRow, target: BmcTarget): Promise<void> {
  const check = await readCheck(db, machine.id);
  if (!check || check.hasEnded) return;
  const scrubber = scrubberFor(check, machine, target);
  const exchanges = (target.exchanges ?? []).flatMap((each) => scrubExchange(each, target.scheme, scrubber) ?? []);
  await addExchanges(db, check.id, exchanges);
}

/** Leaves out most of a long wait in which a resource did not change. */
function withoutRepeats(exchanges: Exchange[]): Exchange[] {
  const last = new Map<string, { answer: string; count: number }>();
  return exchanges.filter(({ path, reads, answer }) => {
    if (!reads) last.clear();
    if (!reads || typeof answer === 'string' || answer.status >= 300) return true;
    const [text, before] = [JSON.stringify(answer), last.get(path)];
    const count = before?.answer === text ? before.count + 1 : 1;
    last.set(path, { answer: text, count });
    return count <= MAX_REPEATS;
  });
}

/** Fields are named one by one, so that a new field of the inventory stays out until someone has looked at it. */
function harmlessPart(inventory: Inventory, scrubber: Scrubber): Record<string, unknown> {
  const { system, cpuModel, cpuThreads, memory, disks, nics } = inventory;
  return {
    vendor: system && scrubber.label(system.vendor),
    product: system && scrubber.label(system.product),
    cpuModel: scrubber.label(cpuModel),
    cpuThreads,
    memory,
    disks: disks.map(({ model, size, sectorSize, rotational, removable }) => {
      return { model: scrubber.label(model), size, sectorSize, rotational, removable };
    }),
    nics: nics.map(({ speed }) => ({ speed })),
  };
}

export async function reportOf(db: Queryable, check: CheckRow, machine: HardwareRow): Promise<CheckReport> {
  const { state } = check;
  const { inventory } = machine.status;
  return {
    format: 'ingot-hardware-check/1',
    ingot: version,
    state: stateOf(check),
    results: resultsOf(state).map(({ step, result, summary }) => ({ step, result, summary })),
    machine: {
      ...state.machine,
      tls: (await powerStatuses(db, [machine])).get(machine.id)?.tls,
      inventory: inventory && harmlessPart(inventory, scrubberFor(check, machine)),
    },
    timeline: state.timeline ?? [],
    exchanges: withoutRepeats(await readExchanges(db, check.id)),
  };
}
