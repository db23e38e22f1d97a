import { type BootFile, type BootManifest, buildCommand } from '../../contract/schema/boot-image.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../../contract/schema/lifecycle.ts';
import { hasIpxeScript } from '../../contract/schema/netboot.ts';
import type { NetworkRow } from '../networks/index.ts';
import type { BootImage } from './boot-images.ts';
import type { BootMachine } from './machines.ts';

/** The firmware that asks to boot. */
export interface BootClient {
  arch: HardwareSpec['arch'];
  firmware: 'bios' | 'uefi';
  /** Whether it boots through shim and GRUB, and not iPXE. */
  signed?: boolean;
  /** Whether that shim is the current one, which revokes more of the loaders that installed systems have. */
  latestShim?: boolean;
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

/** Firmware does not report whether Secure Boot is on, so that comes from the machine's record or its Network. */
export function withSecureBoot(client: BootClient, spec?: HardwareSpec, network?: NetworkRow): BootClient {
  const settings = spec?.netboot;
  const wanted = settings?.secureBoot ?? (network?.spec.secureBoot && !hasIpxeScript(settings));
  const latestShim = settings?.latestShim ?? network?.spec.latestShim;
  return { ...client, signed: wanted && client.firmware === 'uefi', latestShim };
}

function refuseDamaged(files: (BootFile | undefined)[], { damage }: BootImage): NoBoot | undefined {
  const [problem] = files.flatMap((file) => damage.get(file?.name ?? '') ?? []);
  return problem ? nothing('damaged-boot-image', `the boot image is damaged: ${problem}`) : undefined;
}

/** The first loader for this firmware. It and any loader that it starts must be in the image, and undamaged. */
export function loaderFor({ arch, firmware, signed, latestShim }: BootClient, image: BootImage): BootFile | NoBoot {
  const loaders = image.manifest?.loaders ?? {};
  const chain = signed ? [latestShim ? loaders.latestShim : loaders.shim, loaders.grub] : [loaders[firmware]];
  const [loader] = chain;
  if (signed && !loader && loaders.latestShim) {
    const next = `run "${buildCommand(arch)}", which takes it from Debian 11, or set netboot.latestShim`;
    return nothing('no-boot-image', `the boot image lacks the shim that leaves older systems bootable; ${next}`);
  }
  if (!loader || chain.includes(undefined))
    return nothing(
      'no-boot-image',
      `there is no boot image for ${arch} with ${firmware.toUpperCase()}; run "${buildCommand(arch)}"`,
    );
  return refuseDamaged(chain, image) ?? loader;
}

/** What a machine boots now. DHCP, TFTP and HTTP all call this for every request, so that they cannot disagree. */
export function decideBoot(machine: BootMachine | undefined, client: BootClient, image: BootImage): BootDecision {
  if (!machine) return nothing('unknown-machine', 'no Hardware record has this MAC');
  const { name, phase, spec, work } = machine;
  const { enabled = true, fallThrough, script, scriptUrl, agentScriptUrl } = spec.netboot ?? {};
  if (!enabled) return nothing('netboot-disabled', `${name} has netboot.enabled set to false`);

  const noWork = machine.held ? `${name} is held after a restore` : `${name} has no unfinished workflow`;
  const whyNoAgent = work ? `the workflow ${work.workflow} does not need the agent` : noWork;
  const waitsInAgent = (IDLE_AGENT_PHASES.includes(phase) || machine.isChecked) && !machine.held;
  const bootsAgent = work?.bootsAgent || waitsInAgent;
  const custom = !work && !waitsInAgent && !machine.held && (script ?? scriptUrl);
  if (!bootsAgent && !custom && fallThrough === 'no-offer')
    return nothing('no-offer', `${whyNoAgent}, and its netboot.fallThrough is no-offer`);
  // Since version 16 a shim does not give way to the next one, and would refuse the kernel of any other distribution.
  if (!bootsAgent && !custom && !fallThrough && client.signed && client.latestShim)
    return nothing('no-offer', `${whyNoAgent}, and the latest shim cannot start another system's`);
  if (client.arch !== spec.arch)
    return nothing('wrong-architecture', `the firmware is ${client.arch}, but the record of ${name} says ${spec.arch}`);

  const loader = loaderFor(client, image);
  if ('boot' in loader) return loader;
  if (custom) return { boot: 'custom', script, scriptUrl, loader, reason: whyNoAgent };
  if (!bootsAgent) return { boot: 'disk', loader, reason: whyNoAgent };

  const whyIdle = `${name} is ${machine.isChecked ? 'being checked' : phase}`;
  const reason = work?.bootsAgent ? `the workflow ${work.workflow} needs it` : whyIdle;
  if (work?.bootsAgent && agentScriptUrl) return { boot: 'custom', scriptUrl: agentScriptUrl, loader, reason };
  const manifest = image.manifest as BootManifest;
  const damaged = refuseDamaged([manifest.kernel, ...manifest.initrds], image);
  return damaged ?? { boot: 'agent', machine, manifest, loader, reason };
}
