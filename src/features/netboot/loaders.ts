import { bootUrlAt, type NetbootContext } from './context.ts';
import { decideBoot, loaderFor, withSecureBoot } from './decision.ts';
import { discoverableMachine } from './machines.ts';
import type { KnownNetwork } from './network-directory.ts';
import { parseLoaderPath } from './paths.ts';
import { grubEntry } from './scripts/grub.ts';
import { neighbourMac } from './sockets/host.ts';
import { type BootOutcome, quoted, withCaller } from './timeline.ts';

/** Loaders look for these on every start, and go on without them. */
const OPTIONAL = [
  // iPXE, shim and GRUB.
  /(autoexec\.ipxe|revocations\w*\.efi|shim_certificate\w*\.efi)$|^\/*grub\//,
  // U-Boot: a menu, a script, a device tree, and a file named after its address. A menu cannot start the agent, whose
  // arguments are longer than U-Boot allows, so U-Boot must go on to its EFI loader.
  /(^|\/)(pxelinux\.cfg\/|dtb\/|boot\.scr(\.uimg)?$|[\dA-F]{8}\.img$)/,
];
const GRUB_FILE = /^\/*grub\/(?:(grub\.cfg)|[\w-]+\/\w+\.lst)$/;

/** A TFTP or HTTP request for a loader. */
export interface LoaderRequest {
  path: string;
  from: string;
  server: string;
  network: KnownNetwork | undefined;
}

export interface Loader {
  content: Buffer;
  /** Called when the transfer has ended, with the reason if it failed. */
  ended(failure?: string): void;
}

/** For a path with no MAC in it, which is what the site's own DHCP server hands out. */
async function macAt(context: NetbootContext, address: string, { spec }: KnownNetwork): Promise<string | undefined> {
  return (spec.interface && (await neighbourMac(address))) || context.findMac(address);
}

/** The loader for this client, or the outcome of a refusal. `malformed` says why the transport rejects the request. */
export async function findLoader(
  context: NetbootContext,
  { path, from, server, network }: LoaderRequest,
  malformed?: string,
): Promise<Loader | BootOutcome> {
  const { images, timeline } = context;
  const grubFile = network && !malformed && GRUB_FILE.exec(path);
  // GRUB's module lists are served empty, because GRUB prints an error for each one that is missing.
  if (grubFile)
    return { content: Buffer.from(grubFile[1] ? grubEntry(bootUrlAt(context, server)) : '\n'), ended: () => undefined };
  if (network && OPTIONAL.some((pattern) => pattern.test(path))) return 'no-such-file';

  const { client, isGrub, mac = network && (await macAt(context, from, network)) } = parseLoaderPath(path);
  const machine = mac ? await context.findMachine(mac) : undefined;
  // The end of a transfer may be detected long after the client has moved on, so the note gets the start time.
  const at = Date.now();
  const note = (outcome: BootOutcome, what: string): BootOutcome => {
    const message = withCaller(what, from);
    if (mac) timeline.note({ mac, known: !!machine, stage: 'boot-file', outcome, message, network: network?.name, at });
    return outcome;
  };
  const refuse = (outcome: BootOutcome, reason: string): BootOutcome =>
    note(outcome, `refused ${quoted(path)}: ${reason}`);
  if (!network) return refuse('no-network', `the request came from ${from}, which is on no Network here`);
  if (malformed) return refuse('malformed', malformed);
  if (!client) return refuse('no-such-file', 'there is no such file');

  const bootClient = { ...withSecureBoot(client, machine?.spec, network), ...(isGrub && { signed: true }) };
  const image = await images.get(client.arch);
  // A client whose MAC is not known yet gets a loader, which then asks again with the MAC.
  const decision = mac
    ? decideBoot(machine ?? discoverableMachine(network, mac, client.arch), bootClient, image)
    : loaderFor(bootClient, image);
  if ('outcome' in decision) return refuse(decision.outcome, decision.reason);

  const file = (isGrub && image.manifest?.loaders.grub) || ('loader' in decision ? decision.loader : decision);
  return {
    content: await images.loader(image, file),
    ended(failure) {
      if (failure) note('interrupted', `the download of ${file.name} broke off: ${failure}`);
      else note(bootClient.signed ? 'signed-sent' : 'sent', `sent ${file.name} to ${from}`);
    },
  };
}
