// A machine's own boot files: which port gets which, and when Ingot holds them back.

import { isIpv6, normalizeIp } from './addresses.ts';
import { type HardwareSpec, macsOf } from './hardware.ts';
import { IDLE_AGENT_PHASES, type Lifecycle, phaseOf } from './lifecycle.ts';
import { isUrl, type OwnBootFile } from './netboot.ts';
import { maskUrls } from './private-fields.ts';

export function bootFileOf({ netboot }: HardwareSpec, mac: string): OwnBootFile | undefined {
  const files = netboot?.bootFiles;
  return files?.find((file) => file.mac === mac) ?? files?.find((file) => !file.mac);
}

/** Whether no port is left through which the agent could boot. The `blockers` column has the same rule. */
export function isAgentless(spec: HardwareSpec): boolean {
  const { bootFiles, bootFilesStartAgent } = spec.netboot ?? {};
  return Boolean(bootFiles) && !bootFilesStartAgent && macsOf(spec).every((mac) => bootFileOf(spec, mac));
}

/**
 * Why a machine is not offered its boot files, as a predicate. A file may be an installer, so it must not reach disks
 * that Ingot guards, has installed or has promised to be clean. A file that starts the agent does only what Ingot says.
 */
export function bootFileHold(spec: HardwareSpec, status: Lifecycle): string | undefined {
  if (!spec.netboot?.bootFiles) return undefined;
  if (spec.netboot.enabled === false) return 'has netboot.enabled set to false';
  if (spec.netboot.bootFilesStartAgent) return undefined;
  const phase = phaseOf(status);
  if (status.heldAt) return 'is held after a restore';
  if (spec.protected) return 'is protected';
  if (status.claim) return 'belongs to a claim';
  if (IDLE_AGENT_PHASES.includes(phase)) return `is ${phase}`;
  if (status.installed) return 'holds a system that Ingot installed';
  return status.standing === 'accepted' || status.projectUse ? 'belongs to the pool' : undefined;
}

/** For messages, which are stored and which viewers read. */
export function describeBootFile({ name, server }: OwnBootFile): string {
  return isUrl(name) ? maskUrls(name) : `${name} from ${server}`;
}

/** One line for each file, which says when it is offered. */
export function bootFileLines(spec: HardwareSpec, status: Lifecycle): string[] {
  const { bootFiles = [], bootFilesStartAgent } = spec.netboot ?? {};
  const hold = bootFileHold(spec, status);
  const note = hold ? `; not offered, because it ${hold}` : bootFilesStartAgent ? '; starts the agent' : '';
  return bootFiles.map((file) => `${describeBootFile(file)}${file.mac ? `, for ${file.mac}` : ''}${note}`);
}

/** Whether its TFTP server is given by name, which PXE firmware and U-Boot cannot look up. */
export const needsLookup = ({ name, server = '' }: OwnBootFile): boolean => !isUrl(name) && !normalizeIp(server);

/** Whether a client that has an address of only this family cannot reach the file's server. */
export function isOtherFamily({ name, server = '' }: OwnBootFile, ipv6: boolean): boolean {
  const host = isUrl(name) ? new URL(name).hostname : server;
  return ipv6 ? /^[\d.]+$/.test(host) : isIpv6(host);
}

/** DHCPv6 has no field for a server, and takes only a URL (RFC 5970 3.1). */
export function bootFileUrl({ name, server = '' }: OwnBootFile): string {
  if (isUrl(name)) return name;
  return `tftp://${isIpv6(server) ? `[${server}]` : server}/${encodeURI(name).replaceAll('?', '%3F')}`;
}
