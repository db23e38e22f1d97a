import { toYaml } from '../../../contract/schema/yaml.ts';
import { completeInterfaces, type NetworkRow } from '../../../features/networks/index.ts';
import { type CloudInitFiles, networkConfigOf } from '../../../features/templates/index.ts';
import { type HardwareRecord, resourceOf } from '../hardware/view.ts';

/** cloud-init cannot do without these two, so they are never empty. */
export function identityOf(machine: HardwareRecord): { id: string; hostname: string } {
  const { id, hostname } = resourceOf(machine).spec.metadata?.instance ?? {};
  return { id: id || machine.id, hostname: hostname || machine.spec.hostname || machine.name };
}

/** The cloud-init files that a machine's record gives by itself. */
export function seedOf(machine: HardwareRecord, networks: NetworkRow[]): CloudInitFiles {
  const { id, hostname } = identityOf(machine);
  return {
    userData: resourceOf(machine).spec.userData ?? '',
    metaData: toYaml({ 'instance-id': id, 'local-hostname': hostname }),
    networkConfig: toYaml(networkConfigOf(completeInterfaces(machine.spec, networks))),
  };
}
