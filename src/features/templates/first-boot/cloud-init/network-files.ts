import type { NetworkFiles } from '../../../../contract/protocol/network-files.ts';
import { toYaml } from '../../../../contract/schema/yaml.ts';
import type { CompleteInterface } from '../../../networks/index.ts';
import { keyfilesOf } from '../network/keyfiles.ts';
import { portNamingFiles } from '../network/port-names.ts';
import type { CloudInitFiles } from './files.ts';
import { networkConfigOf } from './network-config.ts';

/**
 * cloud-init sets up no network at all if one port with `set-name` is absent (`wait_for_physdevs`). Its converters for
 * ifcfg and NetworkManager also lose VLAN ids, bond options, MTUs and metrics, whatever the form of their input.
 * Undefined if the template has a network-config of its own.
 */
export function networkFilesOf(files: CloudInitFiles, interfaces: CompleteInterface[]): NetworkFiles | undefined {
  const network = networkConfigOf(interfaces);
  if (files.networkConfig !== toYaml(network)) return undefined;
  const naming = portNamingFiles(interfaces);
  // Under cloud-init's name, so that it replaces one from the machine that the image was made on.
  const netplan = { path: '/etc/netplan/50-cloud-init.yaml', content: toYaml({ network }), mode: 0o600 };
  return {
    netplan: naming.length > 0 ? [netplan, ...naming] : undefined,
    networkManager: [...keyfilesOf(interfaces), ...naming],
  };
}
