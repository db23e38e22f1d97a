import type { IgnitionSeed } from '../../../../contract/protocol/machine.ts';
import type { SystemFile } from '../../../../contract/protocol/network-files.ts';
import type { TemplateConfig } from '../../../../contract/schema/template.ts';
import type { CompleteInterface } from '../../../networks/index.ts';
import type { ConfigFiles, MachineView } from '../../plan.ts';
import { ownNetworkWarning, renderConfig } from '../config.ts';
import type { FirstBootFormat, ReportTarget } from '../format.ts';
import { keyfilesOf } from '../network/keyfiles.ts';
import { needsOnlyDhcp } from '../network/links.ts';
import { networkdFilesOf } from '../network/networkd.ts';
import { portNamingFiles } from '../network/port-names.ts';
import { examineIgnition, versionOf } from './examine.ts';
import { REPORT_UNIT, reportScript } from './report.ts';

const toJson = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;
const dataUrl = (text: string): string => `data:;base64,${Buffer.from(text).toString('base64')}`;

/** An empty file turns off Flatcar's own, which starts DHCP on every port that has no other. */
const NO_DEFAULT_DHCP: SystemFile = { path: '/etc/systemd/network/zz-default.network', content: '', mode: 0o644 };

/**
 * Ingot's config, into which Ignition merges the user's bytes. The merged config wins, and may have any version that
 * the system knows, because Ignition translates each by itself. Every Ignition since 2.0 reads version 3.0.0.
 */
function wrap(
  { config, setsNetwork }: ConfigFiles,
  { hostname, network }: MachineView,
  networkFiles: SystemFile[],
  report?: ReportTarget,
): string {
  const files: SystemFile[] = [
    { path: '/etc/hostname', content: `${hostname}\n`, mode: 0o644 },
    ...(setsNetwork ? [] : [...networkFiles, ...portNamingFiles(network)]),
    ...(report ? [reportScript(report)] : []),
  ];
  return toJson({
    ignition: { version: '3.0.0', config: { merge: [{ source: dataUrl(config) }] } },
    storage: {
      files: files.map(({ path, content, mode }) => ({
        path,
        mode,
        overwrite: true,
        contents: { source: dataUrl(content) },
      })),
    },
    systemd: report && { units: [REPORT_UNIT] },
  });
}

function configsOf(files: ConfigFiles, machine: MachineView, report?: ReportTarget) {
  return {
    flatcar: wrap(files, machine, [...networkdFilesOf(machine.network), NO_DEFAULT_DHCP], report),
    fedoraCoreos: wrap(files, machine, keyfilesOf(machine.network), report),
  };
}

/** For a config that fetches something. The initramfs would wait for ever for a lease on a port that may get none. */
function initramfsProfiles(interfaces: CompleteInterface[]): SystemFile[] {
  const needed = interfaces.map((nic) => (nic.optional ? { ...nic, dhcp4: false, dhcp6: false } : nic));
  return keyfilesOf(needed).filter(({ path }) => path.endsWith('.nmconnection'));
}

function seedOf(files: ConfigFiles, machine: MachineView, report?: ReportTarget): IgnitionSeed {
  const { flatcar, fedoraCoreos } = configsOf(files, machine, report);
  const isSpec2 = String(versionOf(JSON.parse(files.config))).startsWith('2');
  const profiles = files.setsNetwork || needsOnlyDhcp(machine.network) ? [] : initramfsProfiles(machine.network);
  return { flatcar, fedoraCoreos: isSpec2 ? undefined : { config: fedoraCoreos, initramfsProfiles: profiles } };
}

export const ignitionFormat: FirstBootFormat<TemplateConfig, ConfigFiles> = {
  name: 'ignition',
  field: 'ignition',
  factsAdded: () => ['hostname', 'arch', 'network'],
  render: (...given) => renderConfig({ field: 'ignition', fromMapping: toJson, examine: examineIgnition }, ...given),
  hasUserText: () => true,
  missingLogin: ({ mayAllowLogin }) =>
    mayAllowLogin === false
      ? { field: 'spec.ignition.config', hint: 'Give the user core sshAuthorizedKeys' }
      : undefined,
  warnings: ({ setsNetwork }, { name, network }) =>
    setsNetwork && !needsOnlyDhcp(network) ? [ownNetworkWarning('ignition', name)] : [],
  preview: (files, machine) => ({ ignition: { config: files.config, ...configsOf(files, machine) } }),
  seed: (...given) => ({ seed: seedOf(...given) }),
  evidence: {
    describe: (errors) =>
      errors.length === 0
        ? 'Ignition applied its config, and the system started'
        : `the system reported: ${errors.join('; ')}`,
  },
};
