import { type BootFile, type BootManifest, buildCommand } from '../../contract/schema/boot-image.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../../contract/schema/lifecycle.ts';
import { hasIpxeScript } from '../../contract/schema/netboot.ts';
import type { NetworkRow } from '../networks/index.ts';
import type { BootImage } from './boot-images.ts';
import type { BootMachine } from './machines.ts';

/** What the firmware says it is. */
export interface BootClient {
  arch: HardwareSpec['arch'];
  firmware: 'bios' | 'uefi';
  /** Whether it boots through shim and GRUB, and not iPXE. */
  signed?: boolean;
}

export type BootRefusal =
  'unknown-machine' | 'netboot-disabled' | 'no-offer' | 'wrong-architecture' | 'no-boot-image' | 'damaged-boot-image';

export interface NoBoot {
  boot: 'nothing';
  outcome: BootRefusal;
  reason: string;
}

type Boot =
  | { boot: 'agent'; machine: BootMachine; manifest: BootManifest }
  | { boot: 'disk' }
  | { boot: 'custom'; script?: string; scriptUrl?: string };

export type BootDecision = NoBoot | (Boot & { reason: string; loader: BootFile });

const nothing = (outcome: BootRefusal, reason: string): NoBoot => ({ boot: 'nothing', outcome, reason });

/** Firmware does not tell whether Secure Boot is on, so its record or its Network has to. */
export function withLoaderOf(
  client: BootClient,
  machine: Pick<BootMachine, 'spec'> | undefined,
  network?: NetworkRow,
): BootClient {
  const settings = machine?.spec.netboot;
  const wanted = settings?.secureBoot ?? (network?.spec.secureBoot && !hasIpxeScript(settings));
  return { ...client, signed: wanted && client.firmware === 'uefi' };
}

/** The first loader for this firmware, if the image has it and any that follows it whole. */
export function loaderFor({ arch, firmware, signed }: BootClient, { manifest, damage }: BootImage): BootFile | NoBoot {
  const chain = (signed ? (['shim', 'grub'] as const) : [firmware]).map((name) => manifest?.loaders[name]);
  const [loader] = chain;
  if (!loader || chain.includes(undefined))
    return nothing(
      'no-boot-image',
      `there is no boot image for ${arch} with ${firmware.toUpperCase()}; run "${buildCommand(arch)}"`,
    );
  const [problem] = chain.flatMap((file) => damage.get(file?.name ?? '') ?? []);
  return problem ? nothing('damaged-boot-image', `the boot image is damaged: ${problem}`) : loader;
}

/** What a machine boots now. DHCP, TFTP and HTTP all ask here, each time, so that no route can disagree. */
export function decideBoot(machine: BootMachine | undefined, client: BootClient, image: BootImage): BootDecision {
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
