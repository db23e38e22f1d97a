import type { BootManifest } from '../schema/boot-image.ts';
import type { NetbootSettings } from '../schema/netboot.ts';
import type { BootClient } from './decision.ts';
import { FAILURE, SCRIPT } from './paths.ts';

const CONSOLES = {
  x86_64: ['console=tty0', 'console=ttyS0,115200'],
  aarch64: ['console=tty0', 'console=ttyAMA0,115200'],
};

const script = (...lines: string[]): string => ['#!ipxe', ...lines, ''].join('\n');

/** An iPXE setting, which iPXE itself fills in. */
const setting = (name: string): string => `\${${name}}`;

/** Words for the console. Whatever iPXE could read as syntax is left out. */
const echo = (text: string): string => `echo Ingot: ${text.replace(/[^\w .,:/()-]/g, '')}`;

export function entryScript(): string {
  return script(
    `iseq ${setting('buildarch')} arm64 && set ingot-arch aarch64 || set ingot-arch x86_64`,
    `iseq ${setting('platform')} efi && set ingot-firmware uefi || set ingot-firmware bios`,
    `chain --replace ${['netX/mac:hexhyp', 'ingot-arch', 'ingot-firmware'].map(setting).join('/')}/${SCRIPT}`,
  );
}

/**
 * After `exit`, firmware tries every other way to netboot before the disk, which can take minutes, or stops at a
 * prompt. So by default iPXE starts the disk itself: the first in BIOS, and in UEFI the first with a default loader.
 */
export function diskScript({ firmware }: BootClient, reason: string, how: NetbootSettings['fallThrough']): string {
  return script(
    echo(`going on to the disk, because ${reason}`),
    ...(how === 'exit' ? [] : [`sanboot --no-describe --drive ${firmware === 'bios' ? '0x80' : '0'} ||`]),
    // UEFI takes success to mean that booting is over, and shows its menu (UEFI 2.10, 3.1.1).
    firmware === 'bios' ? 'exit' : 'exit 1',
  );
}

export function chainScript(url: string): string {
  return script(`chain --replace ${url}`);
}

export interface AgentBoot {
  name: string;
  mac: string;
  arch: BootClient['arch'];
  manifest: BootManifest;
  /** The URL of this machine's script and files. */
  base: string;
  bootUrl: string;
  /** The gRPC address. */
  server: string;
  token: string;
  ca: string;
  vlan?: number;
  kernelArgs?: string[];
}

export function agentScript(boot: AgentBoot): string {
  const { manifest, base, vlan, kernelArgs = [] } = boot;
  const commandLine = [
    ...manifest.initrds.map(({ name }) => `initrd=${name}`),
    ...(kernelArgs.some((argument) => argument.startsWith('console=')) ? [] : CONSOLES[boot.arch]),
    'quiet',
    // After a panic the machine netboots again, once there has been time to read the console.
    'panic=30',
    `ingot.server=${boot.server}`,
    `ingot.boot_url=${boot.bootUrl}`,
    `ingot.mac=${boot.mac}`,
    ...(vlan ? [`ingot.vlan=${vlan}`] : []),
    `ingot.token=${boot.token}`,
    `ingot.ca=${boot.ca}`,
    ...kernelArgs,
  ];
  return script(
    echo(`starting the agent on ${boot.name}`),
    'imgfree',
    `kernel ${base}/${manifest.kernel.name} ${commandLine.join(' ')} || goto failed`,
    ...manifest.initrds.map(({ name }) => `initrd ${base}/${name} || goto failed`),
    'boot ||',
    ':failed',
    `imgfetch ${base}/${FAILURE}?error=${setting('errno')} ||`,
    'imgfree',
    echo('the agent did not start, trying again in 15 seconds'),
    'sleep 15',
    // Asking again ends the loop once the workflow has ended.
    `chain --replace ${base}/${SCRIPT}`,
  );
}
