import { LRUCache } from 'lru-cache';
import { type BmcAddress, parseBmcAddress } from '../../../contract/schema/bmc.ts';
import { buildCommand, efiSuffix, type LoaderName } from '../../../contract/schema/boot-image.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { macsOf } from '../../../contract/schema/hardware.ts';
import type { HardwareRow } from '../../hardware/index.ts';
import { servingAddress } from '../../networks/index.ts';
import type { BootImage } from '../boot-images.ts';
import { bootUrlAt, type Netboot } from '../context.ts';
import { type BootClient, loaderFor, withSecureBoot } from '../decision.ts';
import { reservationOf, vlanOf } from '../machines.ts';
import type { IsoBoot } from '../scripts/agent-boot.ts';
import { grub, ISO_MARK } from '../scripts/grub.ts';
import { ipxe } from '../scripts/ipxe.ts';
import { sourceAddress } from '../sockets/host.ts';
import { type IsoContents, makeIso } from './image.ts';

type IsoMachine = Pick<HardwareRow, 'id' | 'name' | 'spec'>;
type Recipe = { boot: IsoBoot; client: BootClient; image: BootImage };

const ISOLINUX = 'default ipxe\nlabel ipxe\n  kernel /ipxe.lkrn\n  initrd /boot.ipxe\n';
/** Where the iPXE with its own NIC drivers is. Each iPXE runs the autoexec.ipxe that is beside it, or else the root's. */
const OWN_DRIVERS = { loader: 'EFI/ingot/ipxe.efi', script: 'EFI/ingot/autoexec.ipxe' };
const NOTE_EVERY_MS = 60_000;

/**
 * Each machine's ISO: a loader that sets the machine's static address and asks the server what to boot.
 * It holds no credential and no decision, so one that is lost or left in a drive does no harm.
 */
export class BootMedia {
  private readonly cache = new LRUCache<string, Buffer, Recipe>({
    maxSize: 128 << 20,
    sizeCalculation: (iso) => iso.length,
    ttl: 600_000,
    ttlAutopurge: true,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context: recipe }) =>
      this.enqueue(async () => makeIso(await this.contentsOf(recipe))),
  });
  private readonly noted = new LRUCache<string, true>({ max: 10_000, ttl: NOTE_EVERY_MS });
  private queue: Promise<unknown> = Promise.resolve();

  /** `mediaUrl` is the URL at which BMCs reach the boot address. By default it follows from the route to each BMC. */
  constructor(
    private readonly context: Netboot,
    private readonly mediaUrl?: string,
  ) {}

  async isoOf(machine: IsoMachine): Promise<Buffer> {
    const recipe = await this.recipeOf(machine);
    const key = JSON.stringify([recipe.boot, recipe.client, recipe.image.manifest?.loaders]);
    return this.cache.forceFetch(key, { context: recipe });
  }

  /** The URL for the machine's BMC. Fails now if the ISO cannot be made, because a BMC would not report the reason. */
  async urlFor(machine: IsoMachine): Promise<string> {
    await this.isoOf(machine);
    // Some BMCs accept only a URL that ends in .iso.
    const path = `/media/${machine.id}.iso`;
    if (this.mediaUrl) return this.mediaUrl + path;
    const { host } = parseBmcAddress(machine.spec.bmc?.address ?? '') as BmcAddress;
    const address = await sourceAddress(host);
    if (!address) throw new IngotError('failed', `this server has no route to ${host}. Start it with --media-url`);
    return bootUrlAt(this.context, address) + path;
  }

  noteRead({ id, spec }: IsoMachine, from: string): void {
    const [mac] = macsOf(spec);
    if (!mac || this.noted.has(id)) return;
    this.noted.set(id, true);
    const message = `its ISO was read from ${from}`;
    this.context.timeline.note({ mac, known: true, stage: 'boot-file', outcome: 'iso-read', message });
  }

  /** Runs one job at a time, so that a rack that starts at once does not start hundreds of programs. */
  private enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => undefined);
    return result;
  }

  private async recipeOf({ name, spec }: IsoMachine): Promise<Recipe> {
    const { db, networks, images } = this.context;
    const { arch, firmware = 'uefi' } = spec;
    for (const mac of macsOf(spec)) {
      for (const network of networks.all) {
        const reservation = reservationOf(spec, mac, network);
        if (!reservation) continue;
        const bootUrl = bootUrlAt(this.context, await servingAddress(db, network));
        return {
          boot: { name, mac, arch, bootUrl, reservation, vlan: vlanOf(spec, network, reservation) },
          client: withSecureBoot({ arch, firmware }, spec, network),
          image: await images.get(arch),
        };
      }
    }
    const next = 'Give an interface an address, and apply a Network for its subnet with dhcp.mode: external';
    throw new IngotError('failed', `${name} has no static address on any Network, and its ISO needs one. ${next}`);
  }

  private async contentsOf({ boot, client, image }: Recipe): Promise<IsoContents> {
    const loader = (name: LoaderName): Promise<Buffer> => {
      const file = image.manifest?.loaders[name];
      const problem = file ? image.damage.get(file.name) : `there is no boot image for ${boot.arch}`;
      if (!file || problem)
        throw new IngotError('failed', `${problem}. Run "${buildCommand(boot.arch)}" on the server`);
      return this.context.images.loader(image, file);
    };
    const suffix = efiSuffix[boot.arch];
    const first = `EFI/BOOT/BOOT${suffix.toUpperCase()}.EFI`;
    if (client.signed) {
      const shim = loaderFor(client, image);
      if ('boot' in shim) throw new IngotError('failed', shim.reason);
      // GRUB looks on the disc when it was started from one, and on the partition when from a stick.
      const disc = { 'grub/grub.cfg': grub.iso(boot), [ISO_MARK]: boot.name };
      const loaders = {
        [first]: await this.context.images.loader(image, shim),
        [`EFI/BOOT/grub${suffix}.efi`]: await loader('grub'),
      };
      return { disc, esp: { ...loaders, ...disc } };
    }
    const script = ipxe.iso(boot);
    const esp = {
      [first]: await loader(image.manifest?.loaders.snp ? 'snp' : 'isoUefi'),
      'autoexec.ipxe': ipxe.iso(boot, OWN_DRIVERS.loader),
      [OWN_DRIVERS.loader]: await loader('isoUefi'),
      [OWN_DRIVERS.script]: script,
    };
    if (boot.arch !== 'x86_64') return { esp, disc: { 'boot.ipxe': script } };
    const disc = {
      'boot.ipxe': script,
      'ipxe.lkrn': await loader('isoBios'),
      'isolinux/isolinux.bin': await loader('isolinux'),
      'isolinux/ldlinux.c32': await loader('ldlinux'),
      'isolinux/isolinux.cfg': ISOLINUX,
    };
    return { esp, disc, hybridMbr: await loader('hybridMbr') };
  }
}
