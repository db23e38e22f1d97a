import { toYaml } from '../../schema/yaml.ts';
import { networkConfig } from '../../templates/cloud-init/network-config.ts';
import type { CloudInitFiles } from '../../templates/plan.ts';
import { type Machine, resourceOf } from '../hardware/view.ts';

/** cloud-init cannot do without these two, so they are never empty. */
export function identityOf(machine: Machine): { id: string; hostname: string } {
  const { id, hostname } = resourceOf(machine).spec.metadata?.instance ?? {};
  return { id: id || machine.id, hostname: hostname || machine.spec.hostname || machine.name };
}

/** The cloud-init files that a machine's record gives by itself. */
export function seedOf(machine: Machine): CloudInitFiles {
  const { id, hostname } = identityOf(machine);
  return {
    userData: resourceOf(machine).spec.userData ?? '',
    metaData: toYaml({ 'instance-id': id, 'local-hostname': hostname }),
    networkConfig: toYaml(networkConfig(machine.spec.interfaces)),
  };
}
