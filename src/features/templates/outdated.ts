import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../contract/schema/stored.ts';
import type { TemplateSpec } from '../../contract/schema/template.ts';
import { referencesIn } from './expressions.ts';
import { FACTS, type MachineFact, type MachineView, type Plan } from './plan.ts';
import { mapTexts } from './values.ts';

/** The facts that go into a plan for one machine: those that the template names, and those of its seed. */
export function factsUsed({ tasks, cloudInit }: TemplateSpec, isSeeded: boolean): MachineFact[] {
  const named = new Set<string | undefined>();
  const actions = tasks.flatMap((task) => task.actions).flatMap((action) => [action, ...(action.onFailure ?? [])]);
  mapTexts([cloudInit, actions.map((action) => [action.if, action.with])], (source) => {
    for (const { parts } of referencesIn(source)) {
      if (parts[0] === 'hardware') named.add(parts[1]);
      if (parts[0] === 'workers') named.add(parts[2]);
    }
  });
  if (isSeeded || cloudInit) {
    named.add('hostname').add('arch');
    if (!cloudInit?.networkConfig) named.add('network');
  }
  return FACTS.filter((fact) => named.has(fact) || named.has(undefined));
}

const macsOf = ({ interfaces }: MachineView): string => interfaces.flatMap(({ mac }) => mac ?? []).join(', ');

function describe(fact: MachineFact, before: MachineView, now: MachineView): string {
  if (fact === 'bmc') return 'its BMC';
  if (fact === 'hostname' || fact === 'arch') return `its ${fact} (${before[fact]}, now ${now[fact]})`;
  if (macsOf(before) !== macsOf(now)) return `its MAC (${macsOf(before)}, now ${macsOf(now)})`;
  if (before.address !== now.address) return `its address (${before.address ?? 'DHCP'}, now ${now.address ?? 'DHCP'})`;
  const isSame = isDeepStrictEqual(asStored(before.interfaces), asStored(now.interfaces));
  return isSame ? 'what it takes from its Network' : 'its interfaces';
}

/** What a worker's plan rests on and is no longer so, in words that follow "has changed". */
export function changeSincePlan(
  { workers, uses }: Pick<Plan, 'workers' | 'uses'>,
  worker: string,
  now: MachineView,
): string | undefined {
  const before = workers[worker]?.machine;
  if (!before) return undefined;
  const facts = uses?.[worker] ?? FACTS.filter((fact) => fact !== 'bmc' && (fact !== 'network' || before.network));
  const changed = facts.find((fact) => !isDeepStrictEqual(asStored([before[fact]]), asStored([now[fact]])));
  return changed && describe(changed, before, now);
}
