import { z } from 'zod';
import { BmcError } from '../driver.ts';
import type { RedfishClient, Resource } from './redfish-client.ts';
import { complainsOf, isRefusal, RedfishError } from './redfish-error.ts';
import { managerOf, type System } from './redfish-system.ts';

const action = z.object({ target: z.string() }).nullish();
const slotSchema = z.object({
  MediaTypes: z.array(z.string()).nullish(),
  Inserted: z.boolean().nullish(),
  Image: z.string().nullish(),
  ImageName: z.string().nullish(),
  Actions: z.object({ '#VirtualMedia.InsertMedia': action, '#VirtualMedia.EjectMedia': action }).nullish(),
});
type Slot = Resource<z.output<typeof slotSchema>>;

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
    private readonly system: System,
  ) {}

  /** First empties every drive, because the firmware boots the first disc that it finds. */
  async insert(url: string): Promise<void> {
    const drives = await this.drives();
    for (const drive of drives) if (drive.body.Inserted) await this.empty(drive);
    let refusal: RedfishError | undefined;
    for (const drive of drives) {
      try {
        return await this.fill(drive.path, url);
      } catch (error) {
        // A drive that is only for the BMC's own console answers with 400 or 405.
        if (!isRefusal(error)) throw error;
        if (!refusal || refusal.reply.status === 405) refusal = error;
      }
    }
    throw refusal ?? new BmcError('refused', 'it has no virtual CD drive; that may take a licence');
  }

  /** Ejects only an image with this in its name, since an operator may have inserted another. */
  async eject(name: string): Promise<void> {
    for (const drive of await this.drives()) {
      // Supermicro goes on naming an image that was ejected.
      const { Inserted, Image, ImageName } = drive.body;
      if (Inserted !== false && `${Image} ${ImageName}`.includes(name)) await this.empty(drive);
    }
  }

  /** Undefined if there is no drive. */
  async hasDisc(): Promise<boolean | undefined> {
    const drives = await this.drives();
    return drives.length === 0 ? undefined : drives.some(({ body }) => body.Inserted);
  }

  /** The drives are listed under the system, under its manager, or both. */
  private async drives(): Promise<Slot[]> {
    const path = this.system.body.VirtualMedia ?? (await managerOf(this.client, this.system))?.body.VirtualMedia;
    const slots: Slot[] = [];
    for (const member of path ? await this.client.members(path) : [])
      slots.push(await this.client.get(member, slotSchema));
    // Lenovo lists drives for its own console and storage too. Only those named EXT accept a URL, so they go first.
    const rank = ({ path }: Slot): number => Number(/\/(Remote|RDOC)\d+\/?$/.test(path));
    return slots
      .filter(({ body }) => body.MediaTypes?.some((type) => type === 'CD' || type === 'DVD'))
      .sort((a, b) => rank(a) - rank(b));
  }

  private async empty(drive: Slot): Promise<void> {
    const target = drive.body.Actions?.['#VirtualMedia.EjectMedia']?.target;
    await (target ? this.client.post(target, {}) : this.patchImage(drive, null));
  }

  /** Lenovo attaches nothing without Inserted, and iLO 4 refuses it. */
  private async patchImage(drive: Slot, Image: string | null): Promise<void> {
    await this.client.patch(drive, { Image, Inserted: Image !== null }).catch((error: unknown) => {
      if (!(isRefusal(error) && complainsOf(error.reply, 'Inserted'))) throw error;
      return this.client.patch(drive, { Image });
    });
  }

  /** A drive may show a change only after a while, as iDRAC's does after an ejection. */
  private awaitDrive(path: string, isInserted: boolean): Promise<Slot | undefined> {
    return this.client.poll(this.client.target.timeoutMs / 2, async () => {
      const drive = await this.client.get(path, slotSchema);
      return Boolean(drive.body.Inserted) === isInserted ? drive : undefined;
    });
  }

  private async fill(path: string, url: string): Promise<void> {
    const drive = await this.awaitDrive(path, false);
    if (!drive) throw new BmcError('busy', 'its virtual CD drive is not empty yet');
    const target = drive.body.Actions?.['#VirtualMedia.InsertMedia']?.target;
    await (target ? this.postInsert(target, { Image: url }, extrasFor(url)) : this.patchImage(drive, url));
    if (!(await this.awaitDrive(path, true)))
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
