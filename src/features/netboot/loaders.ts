import { macsOf } from '../../contract/schema/hardware.ts';
import { holderOf, readHardware } from '../hardware/index.ts';
import { bootUrlAt, type NetbootContext } from './context.ts';
import { decideBoot, loaderFor, withLoaderOf } from './decision.ts';
import { unknownMachine } from './discovery.ts';
import type { KnownNetwork } from './network-directory.ts';
import { parseLoaderPath } from './paths.ts';
import { grubEntry } from './scripts/grub.ts';
import { neighbourMac } from './sockets/host.ts';
import { namingCaller, type Outcome, quoted } from './timeline.ts';

// iPXE, shim and GRUB look for these on every start, and go on without them.
const OPTIONAL = /(autoexec\.ipxe|revocations\w*\.efi|shim_certificate\w*\.efi)$|^\/*grub\//;
const GRUB_FILE = /^\/*grub\/(?:(grub\.cfg)|[\w-]+\/\w+\.lst)$/;

/** A request, by TFTP or HTTP, for what the firmware starts first. */
export interface LoaderRequest {
  path: string;
  /** The addresses of the two ends. */
  from: string;
  asked: string;
  network: KnownNetwork | undefined;
}

export interface Loader {
  content: Buffer;
  /** Called when the transfer has ended, with why it broke off if it did. */
  ended(trouble?: string): void;
}

/** The site's own DHCP server hands out a path with no MAC in it. */
async function macAt({ db }: NetbootContext, address: string, { spec }: KnownNetwork): Promise<string | undefined> {
  const neighbour = spec.interface && (await neighbourMac(address));
  if (neighbour) return neighbour;
  const id = await holderOf(db, address);
  const [row] = await readHardware(db, id ? [id] : []);
  return row && macsOf(row.spec).sort()[0];
}

/** The loader that the boot decision gives this client, or else why none, which is noted. `flaw` is the request's own. */
export async function findLoader(
  context: NetbootContext,
  { path, from, asked, network }: LoaderRequest,
  flaw?: string,
): Promise<Loader | Outcome> {
  const { images, timeline } = context;
  const ofGrub = network && !flaw && GRUB_FILE.exec(path);
  // Its lists of modules are empty. Were they missing, it would print an error for each.
  if (ofGrub)
    return { content: Buffer.from(ofGrub[1] ? grubEntry(bootUrlAt(context, asked)) : '\n'), ended: () => undefined };
  if (network && OPTIONAL.test(path)) return 'no-such-file';

  const { client, isGrub, mac = network && (await macAt(context, from, network)) } = parseLoaderPath(path);
  const machine = mac ? await context.findMachine(mac) : undefined;
  // A transfer's end can be known long after the client has gone on, so its note is dated from its start.
  const at = Date.now();
  const note = (outcome: Outcome, what: string): Outcome => {
    const message = namingCaller(what, from);
    if (mac) timeline.note({ mac, known: !!machine, stage: 'boot-file', outcome, message, network: network?.name, at });
    return outcome;
  };
  const refuse = (outcome: Outcome, reason: string): Outcome => note(outcome, `refused ${quoted(path)}: ${reason}`);
  if (!network) return refuse('no-network', `the request came from ${from}, which is on no Network here`);
  if (flaw) return refuse('malformed', flaw);
  if (!client) return refuse('no-such-file', 'there is no such file');

  const booter = isGrub ? { ...client, signed: true } : withLoaderOf(client, machine, network);
  const image = await images.get(client.arch);
  // A client that cannot be told apart yet gets a loader, which then asks by MAC.
  const decision = mac
    ? decideBoot(machine ?? unknownMachine(network, mac, client), booter, image)
    : loaderFor(booter, image);
  if ('outcome' in decision) return refuse(decision.outcome, decision.reason);

  const file = (isGrub && image.manifest?.loaders.grub) || ('loader' in decision ? decision.loader : decision);
  return {
    content: await images.loader(image, file),
    ended(trouble) {
      if (trouble) note('interrupted', `the download of ${file.name} broke off: ${trouble}`);
      else note(booter.signed ? 'signed-sent' : 'sent', `sent ${file.name} to ${from}`);
    },
  };
}
