import { type Bmc, type Drive, mediaPath } from './profile.ts';
import { collection, DONE, type Request, type Response, type Routes, redfishError, resource } from './protocol.ts';
import type { Tasks } from './tasks.ts';

/** The virtual drives. The machine boots only from the first that takes a CD's URL, so only that one is filled. */
export class Media {
  private last: { url: string; shownUntil: number } | undefined;
  private readonly bootable: Drive | undefined;

  constructor(
    private readonly bmc: Bmc,
    private readonly tasks: Tasks,
  ) {
    this.bootable = bmc.profile.media.drives.find(({ types, isLocal }) => types.includes('CD') && !isLocal);
  }

  private get shown(): string | undefined {
    const { last } = this;
    return this.bmc.chassis.disc?.url ?? (last && performance.now() < last.shownUntil ? last.url : undefined);
  }

  private insert(url: string): Promise<Response> | Response {
    const { profile, chassis, download } = this.bmc;
    if (this.shown) return redfishError(400, 'ResourceAlreadyExists');
    return this.tasks.run(profile.taskMs, async () => {
      const path = await download?.(url).catch(() => undefined);
      if (!path) return redfishError(400, 'CouldNotEstablishConnection', `cannot read ${url}`);
      chassis.commands.push('insert');
      chassis.disc = { url, path };
      return DONE;
    });
  }

  private eject(): Response {
    const { profile, chassis } = this.bmc;
    if (chassis.disc)
      this.last = { url: chassis.disc.url, shownUntil: performance.now() + (profile.media.ejectMs ?? 0) };
    chassis.commands.push('eject');
    chassis.disc = undefined;
    return DONE;
  }

  private post({ body }: Request): Promise<Response> | Response {
    const { requires = [], refuses = [] } = this.bmc.profile.media;
    const missing = requires.find((name) => !(name in body));
    if (missing) return redfishError(400, 'ActionParameterMissing', undefined, [missing]);
    const unknown = refuses.find((name) => name in body);
    if (unknown) return redfishError(400, 'ActionParameterUnknown', undefined, [unknown]);
    return body.Image ? this.insert(body.Image) : this.eject();
  }

  private patch({ body }: Request): Promise<Response> | Response {
    const { patch } = this.bmc.profile.media;
    if (patch === 'image-only' && 'Inserted' in body)
      return redfishError(400, 'Base.0.10.PropertyUnknown', undefined, ['Inserted']);
    if (!body.Image) return this.eject();
    // Lenovo accepts an image without Inserted, and attaches nothing.
    return patch === 'with-inserted' && !body.Inserted ? DONE : this.insert(body.Image);
  }

  private drive(drive: Drive, path: string): Routes {
    const { patch, keepsLastImage } = this.bmc.profile.media;
    const isBootable = drive === this.bootable;
    const image = isBootable ? this.shown : undefined;
    const [insert, eject] = ['Insert', 'Eject'].map((verb) => `${path}/Actions/VirtualMedia.${verb}Media`);
    const canEject = image || !keepsLastImage;
    const Actions = {
      '#VirtualMedia.InsertMedia': { target: insert },
      '#VirtualMedia.EjectMedia': canEject ? { target: eject } : undefined,
    };
    const Image = image ?? (isBootable && keepsLastImage ? this.last?.url : undefined) ?? null;
    const shown = resource(path, {
      MediaTypes: drive.types,
      Inserted: Boolean(image),
      Image,
      ...(!patch && { Actions }),
    });
    if (!isBootable) return shown;
    if (patch) return { ...shown, [`PATCH ${path}`]: (request) => this.patch(request) };
    return {
      ...shown,
      [`POST ${insert}`]: (request) => this.post(request),
      ...(canEject && { [`POST ${eject}`]: () => this.eject() }),
    };
  }

  routes(): Routes {
    const { profile } = this.bmc;
    const pathOf = ({ id }: Drive): string => `${mediaPath(profile)}/${id}`;
    const { drives } = profile.media;
    return Object.assign(
      collection(mediaPath(profile), drives.map(pathOf), profile.pageSize),
      ...drives.map((drive) => this.drive(drive, pathOf(drive))),
    );
  }
}
