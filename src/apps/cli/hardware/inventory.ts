import type { Command } from 'commander';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import type { Hardware } from '../../../contract/schema/hardware.ts';
import { fixedDisks, type Inventory } from '../../../contract/schema/inventory.ts';
import { connect } from '../connect.ts';
import { print } from '../output.ts';
import { addTargetCommand, machinesOf } from './targets.ts';

function tally(values: string[]): [string, number][] {
  const counts = new Map<string, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort(([a, m], [b, n]) => n - m || a.localeCompare(b));
}

// Memory is rounded, because the kernel reserves slightly different amounts on identical machines.
const TRAITS: Record<string, (inventory: Inventory) => string> = {
  cores: ({ cpuCores, cpuThreads }) => String(cpuCores || cpuThreads),
  memory: ({ memory }) => formatBytes(memory < 2 ** 30 ? memory : Math.round(memory / 2 ** 30) * 2 ** 30),
  disks: (inventory) =>
    tally(fixedDisks(inventory).map(({ size }) => formatBytes(size)))
      .map(([size, count]) => `${count} x ${size}`)
      .join(', ') || 'none',
  ports: ({ nics }) => String(nics.length),
};

const modelOf = (inventory: Inventory): string => inventory.system?.product ?? '';

/** The traits in which a machine differs from what most machines of its model have. */
function outlierFinder(machines: Hardware[]): (inventory: Inventory) => string[] {
  const all = machines.flatMap(({ status }) => status.inventory ?? []);
  const usual = new Map<string, string | undefined>();
  for (const model of new Set(all.map(modelOf))) {
    const peers = all.filter((each) => modelOf(each) === model);
    for (const [name, trait] of Object.entries(TRAITS)) {
      const [value, count = 0] = tally(peers.map(trait))[0] ?? [];
      if (count > peers.length / 2) usual.set(`${name} ${model}`, value);
    }
  }
  return (inventory) =>
    Object.entries(TRAITS).flatMap(([name, trait]) => {
      const expected = usual.get(`${name} ${modelOf(inventory)}`);
      return expected && expected !== trait(inventory) ? `${name}: most have ${expected}` : [];
    });
}

export function addInventoryCommand(hardware: Command): void {
  const command = hardware.command('inventory');
  const description = "Compare machines' inventories, and point out those that differ from the rest of their model.";
  addTargetCommand(command, description, ['--phase discovered']).action(async (names: string[]) => {
    const machines = await machinesOf(command, connect(), names, true);
    const differencesOf = outlierFinder(machines);
    const items = machines.map(({ metadata: { name }, status: { inventory, discovery, phase } }) => {
      const resembles = phase === 'discovered' && discovery?.resembles ? [`may be ${discovery.resembles}`] : [];
      return { name, inventory, notes: inventory ? [...differencesOf(inventory), ...resembles] : ['no inventory yet'] };
    });
    const column = (cell: (inventory: Inventory) => string | undefined) => (item: (typeof items)[number]) =>
      item.inventory && cell(item.inventory);
    print(command, { items }, items, {
      name: ({ name }) => name,
      model: column(modelOf),
      serial: column(({ system }) => system?.serial),
      ...Object.fromEntries(Object.entries(TRAITS).map(([name, trait]) => [name, column(trait)])),
      switch: column(({ nics }) => nics.flatMap((nic) => (nic.switch ? `${nic.switch} ${nic.port}` : [])).join(', ')),
      bmc: column(({ bmc }) => bmc?.address),
      notes: ({ notes }) => notes.join('; '),
    });
  });
}
