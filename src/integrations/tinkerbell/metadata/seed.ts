import { toYaml } from '../../../contract/schema/yaml.ts';
import { completeInterfaces, type NetworkRow } from '../../../features/networks/index.ts';
import { type CloudInitFiles, networkConfigOf } from '../../../features/templates/index.ts';
import { type HardwareRecord, resourceOf } from '../hardware/view.ts';

/** The cloud-init files that follow from a machine's record alone. */
export function seedOf(machine: HardwareRecord, networks: NetworkRow[]): CloudInitFiles {
  const { userData = '', metadata: { instance } = {} } = resourceOf(machine).spec;
  // cloud-init needs both of these, so they are never empty.
  const id = instance?.id || machine.id;
  const hostname = instance?.hostname || machine.spec.hostname || machine.name;
  return {
    userData,
    metaData: toYaml({ 'instance-id': id, 'local-hostname': hostname }),
    networkConfig: toYaml(networkConfigOf(completeInterfaces(machine.spec, networks))),
  };
}
