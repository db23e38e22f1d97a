import type { BootManifest } from '../../../contract/schema/boot-image.ts';
import type { NetbootSettings } from '../../../contract/schema/netboot.ts';
import type { BootClient } from '../decision.ts';
import type { Reservation } from '../machines.ts';
import type { ScriptName } from '../paths.ts';

const CONSOLES = {
  x86_64: ['console=tty0', 'console=ttyS0,115200'],
  // Boards differ in their serial ports. With no console=, the kernel takes the one that the firmware names.
  aarch64: [],
};

interface MachineBoot {
  name: string;
  mac: string;
  arch: BootClient['arch'];
  bootUrl: string;
  vlan?: number;
}

/** All that a script needs to start the agent. */
export interface AgentBoot extends MachineBoot {
  manifest: BootManifest;
  /** The URL of this machine's script and files. */
  base: string;
  script: ScriptName;
  /** The server's gRPC address. */
  agentAddress: string;
  token: string;
  ca: string;
  /** Used instead of DHCP. */
  reservation?: Reservation;
  kernelArgs: string[];
}

/** All that the script on a machine's ISO needs. */
export interface IsoBoot extends MachineBoot {
  reservation: Reservation;
}

export type FallThrough = NetbootSettings['fallThrough'];

/** The scripts of one loader. */
export interface Language {
  agent(boot: AgentBoot): string;
  disk(client: BootClient, reason: string, how: FallThrough, fromIso: boolean): string;
  iso(boot: IsoBoot): string;
}

/** Text for the machine's console, without the characters that a loader could read as syntax. */
export const announcement = (text: string): string => `Ingot: ${text.replace(/[^\w .,:/()-]/g, '')}`;

function staticArguments({ address, prefix, gateway, nameservers }: Reservation): string[] {
  return [
    `ingot.address=${address}/${prefix}`,
    ...(gateway ? [`ingot.gateway=${gateway}`] : []),
    // The resolver uses only three.
    ...(nameservers?.length ? [`ingot.dns=${nameservers.slice(0, 3).join()}`] : []),
  ];
}

export function kernelArguments(boot: AgentBoot): string[] {
  const { vlan, reservation, kernelArgs } = boot;
  return [
    ...(kernelArgs.some((argument) => argument.startsWith('console='))
      ? []
      : [...CONSOLES[boot.arch], 'ingot.consoles=all']),
    'quiet',
    // After a panic the machine netboots again, once there has been time to read the console.
    'panic=30',
    `ingot.server=${boot.agentAddress}`,
    `ingot.boot_url=${boot.bootUrl}`,
    `ingot.mac=${boot.mac}`,
    ...(vlan ? [`ingot.vlan=${vlan}`] : []),
    ...(reservation ? staticArguments(reservation) : []),
    `ingot.token=${boot.token}`,
    `ingot.ca=${boot.ca}`,
    ...kernelArgs,
  ];
}
