import { BootOverride } from './boot.ts';
import { type Bmc, managerPath, mediaPath, systemPath } from './profile.ts';
import { collection, DONE, link, type Response, ROOT, type Routes, redfishError, resource } from './protocol.ts';
import type { Tasks } from './tasks.ts';

const BASEBOARD = `${ROOT}/Systems/HGX_Baseboard_0`;
const SWITCHES: Record<string, ('on' | 'off' | 'soft-off')[]> = {
  On: ['on'],
  ForceOn: ['on'],
  ForceOff: ['off'],
  GracefulShutdown: ['soft-off'],
  ForceRestart: ['off', 'on'],
  PowerCycle: ['off', 'on'],
};

/** The host with its power, and any GPU baseboard. */
export class Systems {
  private readonly override: BootOverride;

  constructor(
    private readonly bmc: Bmc,
    private readonly tasks: Tasks,
  ) {
    this.override = new BootOverride(bmc);
  }

  private reset(type = ''): Promise<Response> | Response {
    const { profile, chassis } = this.bmc;
    const switches = profile.resets.includes(type) && SWITCHES[type];
    if (!switches) return redfishError(400, 'ActionParameterValueNotInList');
    return this.tasks.run(profile.taskMs, async () => {
      for (const state of switches) await chassis.setPower(state);
      if (switches.includes('on')) this.override.spend();
      return DONE;
    });
  }

  private baseboard(): Routes {
    const { profile, chassis } = this.bmc;
    if (profile.baseboard === 'host-power' && !chassis.machine.isOn)
      return { [`GET ${BASEBOARD}`]: () => redfishError(503, 'Ami.1.0.HMCCommuicationFailed') };
    return profile.baseboard ? resource(BASEBOARD, { PowerState: 'On' }) : {};
  }

  routes(): Routes {
    const { profile, chassis, download } = this.bmc;
    const path = systemPath(profile);
    const [target, info] = [`${path}/Actions/ComputerSystem.Reset`, `${path}/ResetActionInfo`];
    const allowed = profile.listsResetsInActionInfo
      ? { '@Redfish.ActionInfo': info }
      : { 'ResetType@Redfish.AllowableValues': profile.resets };
    const host = {
      Manufacturer: profile.system.manufacturer,
      Model: profile.system.model,
      PowerState: chassis.machine.isOn ? 'On' : 'Off',
      ...this.override.properties(),
      Actions: { '#ComputerSystem.Reset': { target, ...allowed } },
      VirtualMedia: download && profile.media.under === 'system' ? link(mediaPath(profile)) : undefined,
      Links: profile.manager && { ManagedBy: [link(managerPath(profile))] },
    };
    return {
      ...collection(`${ROOT}/Systems`, profile.baseboard ? [path, BASEBOARD] : [path], profile.pageSize),
      ...resource(path, host, this.override.etag),
      ...resource(info, { Parameters: [{ Name: 'ResetType', Required: true, AllowableValues: profile.resets }] }),
      [`POST ${target}`]: ({ body }) => this.reset(body.ResetType),
      ...this.override.routes(),
      ...this.baseboard(),
    };
  }
}
