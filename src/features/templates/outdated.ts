import type { TemplateSpec } from '../../contract/schema/template.ts';
import { isSame } from '../../platform/records/store.ts';
import { templateTexts } from './check.ts';
import { referencesIn } from './expressions.ts';
import { FACTS, type MachineFact, type MachineView, type Plan, type PlanWorker } from './plan.ts';

/** The facts that go into a plan for one machine: those that the template names, and those `added` to its seed. */
export function factsUsed(spec: TemplateSpec, added: MachineFact[]): MachineFact[] {
  const named = new Set<string | undefined>(added);
  for (const { parts } of templateTexts(spec).flatMap(referencesIn)) {
    if (parts[0] === 'hardware') named.add(parts[1]);
    if (parts[0] === 'workers') named.add(parts[2]);
  }
  return FACTS.filter((fact) => named.has(fact) || named.has(undefined));
}

const macsOf = ({ interfaces }: MachineView): string => interfaces.flatMap(({ mac }) => mac ?? []).join(', ');

function describe(fact: MachineFact, before: MachineView, now: MachineView): string {
  if (fact === 'bmc') return 'its BMC';
  if (fact === 'hostname' || fact === 'arch') return `its ${fact} (${before[fact]}, now ${now[fact]})`;
  if (macsOf(before) !== macsOf(now)) return `its MAC (${macsOf(before)}, now ${macsOf(now)})`;
  if (before.address !== now.address) return `its address (${before.address ?? 'DHCP'}, now ${now.address ?? 'DHCP'})`;
  return isSame(before.interfaces, now.interfaces) ? 'what it takes from its Network' : 'its interfaces';
}

/** Describes a fact that the worker's plan uses and that has changed since, such as "its BMC". */
export function changeSincePlan({ workers }: Plan, worker: string, now: MachineView): string | undefined {
  const { machine: before, facts } = workers[worker] as PlanWorker;
  const changed = facts.find((fact) => !isSame([before[fact]], [now[fact]]));
  return changed && describe(changed, before, now);
}
