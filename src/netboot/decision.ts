import type { BootManifest } from '../schema/boot-image.ts';
import type { HardwareSpec } from '../schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../schema/lifecycle.ts';
import type { BootFile, BootImage } from './boot-images.ts';
import type { Machine } from './machines.ts';

export const architectures = ['x86_64', 'aarch64'] as const;

/** What the firmware says it is. */
export interface BootClient {
  arch: HardwareSpec['arch'];
  firmware: 'bios' | 'uefi';
}

export type BootRefusal =
  'unknown-machine' | 'netboot-disabled' | 'no-offer' | 'wrong-architecture' | 'no-boot-image' | 'damaged-boot-image';

export interface NoBoot {
  boot: 'nothing';
  outcome: BootRefusal;
  reason: string;
}

type Boot =
  | { boot: 'agent'; machine: Machine; manifest: BootManifest }
  | { boot: 'disk' }
  | { boot: 'custom'; script?: string; scriptUrl?: string };

export type BootDecision = NoBoot | (Boot & { reason: string; loader: BootFile });

const nothing = (outcome: BootRefusal, reason: string): NoBoot => ({ boot: 'nothing', outcome, reason });

/** The loader for this firmware, if the image has one that is whole. */
export function loaderFor({ arch, firmware }: BootClient, { manifest, damage }: BootImage): BootFile | NoBoot {
  const loader = manifest?.loaders[firmware];
  if (!loader) return nothing('no-boot-image', `there is no boot image for ${arch} with ${firmware.toUpperCase()}`);
  const problem = damage.get(loader.name);
  return problem ? nothing('damaged-boot-image', `the boot image is damaged: ${problem}`) : loader;
}

/** What a machine boots now. DHCP, TFTP and HTTP all ask here, each time, so that no route can disagree. */
export function decideBoot(machine: Machine | undefined, client: BootClient, image: BootImage): BootDecision {
  if (!machine) return nothing('unknown-machine', 'no Hardware record has this MAC');
  const { name, phase, spec, work } = machine;
  const { enabled = true, fallThrough, script, scriptUrl, agentScriptUrl } = spec.netboot ?? {};
  if (!enabled) return nothing('netboot-disabled', `${name} has netboot.enabled set to false`);

  const rests = machine.held ? `${name} is held after a restore` : `${name} has no unfinished workflow`;
  const idle = work ? `the workflow ${work.workflow} does not need the agent` : rests;
  const idles = IDLE_AGENT_PHASES.includes(phase) && !machine.held;
  const bootsAgent = work?.bootsAgent || idles;
  const custom = !work && !idles && !machine.held && (script ?? scriptUrl);
  if (!bootsAgent && !custom && fallThrough === 'no-offer')
    return nothing('no-offer', `${idle}, and its netboot.fallThrough is no-offer`);
  if (client.arch !== spec.arch)
    return nothing('wrong-architecture', `the firmware is ${client.arch}, but the record of ${name} says ${spec.arch}`);

  const loader = loaderFor(client, image);
  if ('boot' in loader) return loader;
  if (custom) return { boot: 'custom', script, scriptUrl, loader, reason: idle };
  if (!bootsAgent) return { boot: 'disk', loader, reason: idle };

  if (work?.bootsAgent && agentScriptUrl)
    return { boot: 'custom', scriptUrl: agentScriptUrl, loader, reason: `the workflow ${work.workflow} needs it` };

  const manifest = image.manifest as BootManifest;
  const [problem] = [manifest.kernel, ...manifest.initrds].flatMap((file) => image.damage.get(file.name) ?? []);
  if (problem) return nothing('damaged-boot-image', `the boot image is damaged: ${problem}`);
  return {
    boot: 'agent',
    machine,
    manifest,
    loader,
    reason: work?.bootsAgent ? `the workflow ${work.workflow} needs it` : `${name} is ${phase}`,
  };
}
