import { type BootFile, type BootManifest, buildCommand } from '../../contract/schema/boot-image.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { IDLE_AGENT_PHASES } from '../../contract/schema/lifecycle.ts';
import { hasIpxeScript, type OwnBootFile } from '../../contract/schema/netboot.ts';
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
  | 'unknown-machine'
  | 'netboot-disabled'
  | 'no-offer'
  | 'wrong-architecture'
  | 'no-boot-image'
  | 'damaged-boot-image'
  | 'own-file-withheld'
  | 'own-file-not-named';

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

type OwnFileDecision = NoBoot | { boot: 'own-file'; file: OwnBootFile };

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

/** What the machine's state calls for, whatever its firmware. `custom` is its own iPXE script. */
function needsOf(machine: BootMachine): { bootsAgent: boolean; custom: boolean; whyNoAgent: string } {
  const { name, phase, spec, work, held } = machine;
  const noWork = held ? `${name} is held after a restore` : `${name} has no unfinished workflow`;
  const waitsInAgent = (IDLE_AGENT_PHASES.includes(phase) || machine.isChecked) && !held;
  return {
    bootsAgent: Boolean(work?.bootsAgent || waitsInAgent),
    custom: Boolean(!work && !waitsInAgent && !held && (spec.netboot?.script ?? spec.netboot?.scriptUrl)),
    whyNoAgent: work ? `the workflow ${work.workflow} does not need the agent` : noWork,
  };
}

const refuseDisabled = ({ name, spec }: BootMachine): NoBoot | undefined =>
  spec.netboot?.enabled === false ? nothing('netboot-disabled', `${name} has netboot.enabled set to false`) : undefined;

/**
 * What a port that has its own boot file gets, whatever its firmware. Undefined if `decideBoot` decides, as for any
 * other port: the agent goes before a file that does not start it, and a file that does may be an iPXE that now asks.
 */
export function decideOwnFile(machine: BootMachine, isLoader: boolean): OwnFileDecision | undefined {
  const { name, spec, work, ownFile } = machine;
  if (!ownFile) return undefined;
  const offer = refuseDisabled(machine) ?? { boot: 'own-file', file: ownFile.file };
  if (offer.boot === 'nothing') return offer;
  const { bootsAgent, custom, whyNoAgent } = needsOf(machine);
  if (spec.netboot?.bootFilesStartAgent) {
    if (isLoader) return undefined;
    return bootsAgent || custom ? offer : nothing('no-offer', `${whyNoAgent}, and its boot file starts the agent`);
  }
  if (bootsAgent) return undefined;
  if (work) return nothing('no-offer', whyNoAgent);
  return ownFile.hold ? nothing('own-file-withheld', `${name} ${ownFile.hold}, so its boot file is held back`) : offer;
}

/** What a machine boots now. DHCP, TFTP and HTTP all call this for every request, so that they cannot disagree. */
export function decideBoot(machine: BootMachine | undefined, client: BootClient, image: BootImage): BootDecision {
  if (!machine) return nothing('unknown-machine', 'no Hardware record has this MAC');
  const { name, phase, spec, work } = machine;
  const { fallThrough, script, scriptUrl, agentScriptUrl } = spec.netboot ?? {};
  const first = refuseDisabled(machine) ?? decideOwnFile(machine, true);
  if (first?.boot === 'own-file') return nothing('own-file-not-named', `${name} has its own boot file for this port`);
  if (first) return first;

  const { bootsAgent, custom, whyNoAgent } = needsOf(machine);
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
