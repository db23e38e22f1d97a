import { completeInterfaces } from '../../networks/interfaces/complete.ts';
import type { NetworkRow } from '../../networks/kind.ts';
import { toYaml } from '../../schema/yaml.ts';
import { networkConfigOf } from '../../templates/cloud-init/network-config.ts';
import type { CloudInitFiles } from '../../templates/plan.ts';
import { type Machine, resourceOf } from '../hardware/view.ts';

/** cloud-init cannot do without these two, so they are never empty. */
export function identityOf(machine: Machine): { id: string; hostname: string } {
  const { id, hostname } = resourceOf(machine).spec.metadata?.instance ?? {};
  return { id: id || machine.id, hostname: hostname || machine.spec.hostname || machine.name };
}

/** The cloud-init files that a machine's record gives by itself. */
export function seedOf(machine: Machine, networks: NetworkRow[]): CloudInitFiles {
  const { id, hostname } = identityOf(machine);
  return {
    userData: resourceOf(machine).spec.userData ?? '',
    metaData: toYaml({ 'instance-id': id, 'local-hostname': hostname }),
    networkConfig: toYaml(networkConfigOf(completeInterfaces(machine.spec, networks))),
  };
}
