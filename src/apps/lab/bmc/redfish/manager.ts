import { type Bmc, managerPath, mediaPath } from './profile.ts';
import {
  collection,
  DONE,
  link,
  type Request,
  type Response,
  ROOT,
  type Routes,
  redfishError,
  resource,
} from './protocol.ts';
import type { Tasks } from './tasks.ts';

const IMPORT_MS = 20;

/** Dell's import of a configuration profile, of which only the iDRAC's first boot device is understood. */
function importProfile({ profile, chassis }: Bmc, tasks: Tasks, { body }: Request): Promise<Response> | Response {
  const targets = (body.ShareParameters as { Target?: unknown } | undefined)?.Target;
  if (!targets || (profile.dellImport === 'OemManager' && !Array.isArray(targets)))
    return redfishError(400, 'PropertyValueTypeError', undefined, ['Target']);
  if (tasks.isRunning) return redfishError(400, 'IDRAC.2.8.RAC0679', 'Another import or export is running.');
  const xml = String(body.ImportBuffer);
  const attribute = (name: string): string | undefined =>
    new RegExp(`<Attribute Name="ServerBoot\\.1#${name}">([^<]*)<`).exec(xml)?.[1]?.toUpperCase();
  return tasks.run(profile.taskMs ?? IMPORT_MS, async () => {
    const device = attribute('FirstBootDevice');
    const isCd = device === 'VCD-DVD' && attribute('BootOnce') === 'ENABLED';
    // White space between the elements fails the job.
    if (/>\s+</.test(xml) || !xml.includes(`FQDD="${profile.manager?.id}"`) || !(isCd || device === 'NORMAL'))
      return redfishError(400, 'IDRAC.2.8.SYS047', 'The profile is not valid.');
    chassis.setBoot(isCd ? 'cd' : undefined);
    return DONE;
  });
}

/** The BMC's own resource. */
export function managerRoutes(bmc: Bmc, tasks: Tasks): Routes {
  const { profile, download } = bmc;
  const { manager, dellImport, media } = profile;
  if (!manager) return {};
  const path = managerPath(profile);
  const target = `${path}/Actions/Oem/${dellImport}.ImportSystemConfiguration`;
  const prefix = dellImport === 'OemManager' ? '' : '#OemManager.v1_4_0.OemManager';
  return {
    ...collection(`${ROOT}/Managers`, [path]),
    ...resource(path, {
      ManagerType: 'BMC',
      Model: manager.model,
      FirmwareVersion: manager.firmware,
      VirtualMedia: download && media.under === 'manager' ? link(mediaPath(profile)) : undefined,
      Actions: { Oem: dellImport && { [`${prefix}#OemManager.ImportSystemConfiguration`]: { target } } },
    }),
    ...(dellImport && { [`POST ${target}`]: (request: Request) => importProfile(bmc, tasks, request) }),
  };
}
