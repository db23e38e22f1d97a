import { z } from 'zod';
import { BmcError } from '../driver.ts';
import { link, type RedfishClient, RedfishError, type Resource } from './redfish-client.ts';

const action = z.object({ target: z.string() }).nullish();
const slotSchema = z.object({
  MediaTypes: z.array(z.string()).nullish(),
  Inserted: z.boolean().nullish(),
  Image: z.string().nullish(),
  ImageName: z.string().nullish(),
  Actions: z.object({ '#VirtualMedia.InsertMedia': action, '#VirtualMedia.EjectMedia': action }).nullish(),
});
type Slot = Resource<z.output<typeof slotSchema>>;

export const mediaHolder = z.object({
  VirtualMedia: link.nullish(),
  Links: z.object({ ManagedBy: z.array(link).nullish() }).nullish(),
});

const MAX_SLOTS = 32;

/** Fields that some BMCs require and others refuse. Each is sent only after an error has named it. */
const extrasFor = (url: string): Record<string, object> => ({
  TransferProtocolType: { TransferProtocolType: url.startsWith('https:') ? 'HTTPS' : 'HTTP' },
  TransferMethod: { TransferMethod: 'Stream' },
  UserName: { UserName: 'none', Password: 'none' },
});

/** One system's virtual CD drives. */
export class VirtualMedia {
  constructor(
    private readonly client: RedfishClient,
    private readonly system: z.output<typeof mediaHolder>,
  ) {}

  /** First empties every drive, because the firmware boots the first disc that it finds. */
  async insert(url: string): Promise<void> {
    const drives = await this.drives();
    for (const drive of drives) if (drive.body.Inserted) await this.empty(drive);
    let refusal = new BmcError('refused', 'it has no virtual CD drive; that may take a licence');
    for (const drive of drives) {
      try {
        return await this.fill(await this.client.get(drive.path, slotSchema), url);
      } catch (error) {
        // A drive that is only for the BMC's own console answers with 400 or 405.
        if (!(error instanceof RedfishError && error.trouble === 'refused')) throw error;
        refusal = error;
      }
    }
    throw refusal;
  }

  /** Ejects only an image with this in its name, since an operator may have inserted another. */
  async eject(name: string): Promise<void> {
    for (const drive of await this.drives())
      if (`${drive.body.Image} ${drive.body.ImageName}`.includes(name)) await this.empty(drive);
  }

  /** The drives are listed under the system, under its manager, or both. */
  private async drives(): Promise<Slot[]> {
    const manager = this.system.Links?.ManagedBy?.[0];
    const path =
      this.system.VirtualMedia ?? (manager && (await this.client.get(manager, mediaHolder)).body.VirtualMedia);
    const slots: Slot[] = [];
    for (const member of path ? await this.client.members(path, MAX_SLOTS) : [])
      slots.push(await this.client.get(member, slotSchema));
    // Lenovo lists drives for its own console and storage too. Only those named EXT accept a URL, so they go first.
    const rank = ({ path }: Slot): number => Number(/\/(Remote|RDOC)\d+\/?$/.test(path));
    return slots
      .filter(({ body }) => body.MediaTypes?.some((type) => type === 'CD' || type === 'DVD'))
      .sort((a, b) => rank(a) - rank(b));
  }

  private async empty(drive: Slot): Promise<void> {
    const target = drive.body.Actions?.['#VirtualMedia.EjectMedia']?.target;
    await (target ? this.client.post(target, {}) : this.client.patch(drive, { Image: null, Inserted: false }));
  }

  private async fill(drive: Slot, url: string): Promise<void> {
    // iDRAC goes on showing a disc for a while after it was ejected.
    if (drive.body.Inserted) throw new BmcError('busy', 'its virtual CD drive is not empty yet');
    const target = drive.body.Actions?.['#VirtualMedia.InsertMedia']?.target;
    if (target) await this.postInsert(target, { Image: url }, extrasFor(url));
    else await this.client.patch(drive, { Image: url, Inserted: true });
    if (!(await this.client.get(drive.path, slotSchema)).body.Inserted)
      throw new BmcError('not-applied', `it took ${url}, but shows an empty drive. Check that it can reach that URL`);
  }

  private async postInsert(target: string, body: object, extras: Record<string, object>): Promise<void> {
    try {
      await this.client.post(target, body);
    } catch (error) {
      const named = Object.keys(extras).find(
        (name) => error instanceof RedfishError && error.reply.text.includes(name),
      );
      if (!named) throw error;
      const { [named]: extra, ...others } = extras;
      await this.postInsert(target, { ...body, ...extra }, others);
    }
  }
}
