import type { X509Certificate } from 'node:crypto';
import { unique } from '../../../../contract/schema/collections.ts';
import type { Problem } from '../../../../contract/schema/errors.ts';
import { MASK } from '../../../../contract/schema/record.ts';
import type { TemplateConfig } from '../../../../contract/schema/template.ts';
import { toYaml } from '../../../../contract/schema/yaml.ts';
import type { ConfigFiles, MachineView } from '../../plan.ts';
import { type Fault, ownNetworkWarning, renderConfig } from '../config.ts';
import type { FirstBootFormat } from '../format.ts';
import { needsOnlyDhcp } from '../network/links.ts';
import { readTalosConfig, type TalosConfig } from './documents.ts';
import { withInterfaces } from './insert.ts';
import { devicesOf, lostSettings, stackedVlan } from './interfaces.ts';

const API_PORT = 50_000;
const MAINTENANCE_SUBJECT = 'CN=maintenance-service.talos.dev';

const addsInterfaces = ({ setsNetwork }: Pick<ConfigFiles, 'setsNetwork'>, { network }: MachineView): boolean =>
  !setsNetwork && !needsOnlyDhcp(network);

/** The text for the machine's disk. Undefined if it has a fault. */
function completed(text: string, config: TalosConfig, machine: MachineView, faults: Fault[]): string | undefined {
  if (!addsInterfaces(config, machine)) return text;
  const hint = 'Or set machine.network.interfaces yourself';
  const stacked = stackedVlan(machine.network);
  const result = withInterfaces(text, config.main, devicesOf(machine.network));
  if (stacked)
    faults.push({
      message: `Talos cannot put the VLAN ${stacked} of ${machine.name} on a VLAN`,
      hint: 'Change its record',
    });
  else if (!result)
    faults.push({
      message: `line ${config.main.lines.machine}: Ingot cannot add the network of ${machine.name} here`,
      hint: `Write machine and machine.network with a field on each line, as talosctl does. ${hint}`,
    });
  return result;
}

/** Talos's PlatformConfigSpec. What a config says takes precedence over it, and so does DHCP. */
function platformConfigOf({ setsNetwork }: ConfigFiles, { hostname: fullName, network }: MachineView): string {
  const [hostname, ...domain] = fullName.split('.');
  const dnsServers = setsNetwork ? [] : unique(network.flatMap(({ nameservers }) => nameservers));
  const searchDomains = unique(network.flatMap(({ search }) => search));
  return toYaml({
    hostnames: [{ hostname, domainname: domain.join('.'), layer: 'platform' }],
    resolvers: dnsServers.length > 0 ? [{ dnsServers, searchDomains, layer: 'platform' }] : undefined,
  });
}

function warnings(files: ConfigFiles, { name, network }: MachineView): Problem[] {
  if (files.setsNetwork) return needsOnlyDhcp(network) ? [] : [ownNetworkWarning('talos', name)];
  const lost = lostSettings(network);
  const message = `Talos has no setting for this in the record of ${name}: ${lost.join(', ')}`;
  return lost.length > 0 ? [{ field: 'spec.talos', message }] : [];
}

/** Maintenance mode opens the same port, with a certificate that Talos has signed itself. */
function judge({ config }: ConfigFiles, certificate: X509Certificate): { hasBooted: boolean; message: string } {
  if (readTalosConfig(config, [])?.authorities.some(({ publicKey }) => certificate.verify(publicKey)))
    return { hasBooted: true, message: "answers as Talos's API, with a certificate from the config's CA" };
  const message = certificate.subject.includes(MAINTENANCE_SUBJECT)
    ? 'answers in maintenance mode, so Talos has started without its config'
    : "answers with a certificate that the config's CA has not signed";
  return { hasBooted: false, message };
}

export const talosFormat: FirstBootFormat<TemplateConfig, ConfigFiles> = {
  name: 'talos',
  field: 'talos',
  factsAdded: () => ['hostname', 'arch', 'network'],
  render(source, context, problems) {
    const examine = (text: string, faults: Fault[]) => {
      const config = readTalosConfig(text, faults);
      return config && completed(text, config, context.machine, faults)
        ? { setsNetwork: config.setsNetwork }
        : undefined;
    };
    return renderConfig({ field: 'talos', fromMapping: toYaml, examine }, source, context, problems);
  },
  hasUserText: () => true,
  // Talos has no logins.
  missingLogin: () => undefined,
  warnings,
  preview: (files, machine) => ({
    talos: {
      // It holds a cluster's keys, in more fields than a pattern could find.
      config: MASK,
      interfaces: addsInterfaces(files, machine) ? toYaml(devicesOf(machine.network)) : '',
      platform: platformConfigOf(files, machine),
    },
  }),
  seed(files, machine) {
    const config = readTalosConfig(files.config, []);
    const machineConfig = config && completed(files.config, config, machine, []);
    if (!machineConfig) throw new Error('a Talos config that was accepted cannot be read');
    return { seed: { machineConfig, platformConfig: platformConfigOf(files, machine) } };
  },
  evidence: { port: API_PORT, judge },
};
