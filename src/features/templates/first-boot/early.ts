import type { Problem } from '../../../contract/schema/errors.ts';
import { MASK } from '../../../contract/schema/record.ts';
import type { ParameterValues, TemplateSpec } from '../../../contract/schema/template.ts';
import { referencesIn } from '../expressions.ts';
import type { MachineView } from '../plan.ts';
import { maskSecrets, type Secrets } from '../resolve.ts';
import { firstBootFormatIn } from './formats.ts';

const NO_MACHINE: MachineView = {
  ...{ id: '', name: '', hostname: '', arch: 'x86_64' },
  ...{ labels: {}, interfaces: [], network: [], disks: [] },
};

/** The faults of an Ignition or Talos config that is made of parameters alone, for work that has no machine yet. */
export function checkConfigEarly(spec: TemplateSpec, values: ParameterValues, secrets: Secrets): Problem[] {
  const source = spec.ignition ?? spec.talos;
  if (!source) return [];
  const params = { ...values, ...secrets };
  const isUnknown = (text: string): boolean =>
    referencesIn(text).some(({ parts: [root, name = ''] }) => root !== 'params' || params[name] === MASK);
  const problems: Problem[] = [];
  const context = { machine: NO_MACHINE, workflowId: '', scope: { params }, isPending: isUnknown };
  firstBootFormatIn(spec).render(source, context, problems);
  return problems.map((problem) => ({ ...problem, message: maskSecrets(problem.message, secrets) }));
}
