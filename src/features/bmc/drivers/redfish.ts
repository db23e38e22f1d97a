import { z } from 'zod';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import type { PowerState } from '../../../contract/schema/bmc.ts';
import { BmcError, type BmcTarget, type Driver, type Firmware, parsePowerState, type Switch } from '../driver.ts';
import { link, RedfishClient, RedfishError, type Resource, ROOT } from './redfish-client.ts';
import { mediaHolder, VirtualMedia } from './redfish-media.ts';

const choices = z.array(z.string()).nullish();
const root = z.object({ Systems: link });
const accountRoot = z.object({ AccountService: link.nullish() });
const accountService = z.object({ Accounts: link });
const account = z.object({ UserName: z.string().nullish() });
const actionInfo = z.object({ Parameters: z.array(z.object({ Name: z.string(), AllowableValues: choices })) });
const resetAction = z.object({
  target: z.string(),
  'ResetType@Redfish.AllowableValues': choices,
  '@Redfish.ActionInfo': z.string().nullish(),
});
const bootable = z.object({ Boot: z.record(z.string(), z.unknown()).nullish() });
const system = bootable.extend({
  ...mediaHolder.shape,
  Manufacturer: z.string().nullish(),
  Model: z.string().nullish(),
  PowerState: z.unknown().optional(),
  '@Redfish.Settings': z.object({ SettingsObject: link.nullish() }).nullish(),
  Actions: z.object({ '#ComputerSystem.Reset': resetAction.nullish() }).nullish(),
});
type System = Resource<z.output<typeof system>>;
type Bootable = Resource<z.output<typeof bootable>>;

const RESETS: Record<Switch, string[]> = { on: ['On', 'ForceOn'], off: ['ForceOff'], 'soft-off': ['GracefulShutdown'] };
const TARGETS: Record<BootDevice, string[]> = {
  network: ['Pxe'],
  disk: ['Hdd'],
  cd: ['Cd', 'UsbCd'],
  setup: ['BiosSetup'],
};
const [TARGET, ENABLED, MODE] = ['BootSourceOverrideTarget', 'BootSourceOverrideEnabled', 'BootSourceOverrideMode'];

const resetOf = ({ body }: System) => body.Actions?.['#ComputerSystem.Reset'];

function choose(what: string, wanted: string[], allowed: unknown): string {
  const found = wanted.find((value) => !Array.isArray(allowed) || allowed.includes(value));
  if (!found) throw new BmcError('refused', `its ${what} cannot be ${wanted.join(' or ')}, only ${allowed}`);
  return found;
}

export class Redfish implements Driver {
  private readonly client: RedfishClient;

  constructor(private readonly target: BmcTarget) {
    this.client = new RedfishClient(target);
  }

  /** One BMC can list several systems, such as a host and a GPU baseboard that cannot be reset. */
  private async findSystem(): Promise<System> {
    const { Systems } = (await this.client.get(ROOT, root)).body;
    const systems: System[] = [];
    for (const member of await this.client.members(Systems, 64)) systems.push(await this.client.get(member, system));
    const hosts = systems.filter((each) => each.body.Boot && resetOf(each));
    if (hosts[0] && hosts.length === 1) return hosts[0];
    if (hosts.length === 0) throw new BmcError('refused', 'it has no system that boots');
    const advice = `Put one at the end of spec.bmc.address: ${hosts.map(({ path }) => path).join(', ')}`;
    throw new BmcError('refused', `it has ${hosts.length} systems. ${advice}`);
  }

  private async system(): Promise<System> {
    const { path, memory } = this.target;
    if (/\/Systems\/./i.test(path)) return this.client.get(path, system);
    const known =
      memory.system &&
      (await this.client.get(memory.system, system).catch((error: unknown) => {
        if (!(error instanceof RedfishError && error.reply.status === 404)) throw error;
      }));
    const found = known || (await this.findSystem());
    memory.system = found.path;
    return found;
  }

  async power(): Promise<PowerState> {
    return parsePowerState((await this.system()).body.PowerState);
  }

  async setPower(state: Switch): Promise<void> {
    const reset = resetOf(await this.system());
    if (!reset) throw new BmcError('refused', 'its system has no reset action');
    const info = reset['@Redfish.ActionInfo'];
    let allowed = reset['ResetType@Redfish.AllowableValues'];
    if (!allowed && info) {
      const { Parameters } = (await this.client.get(info, actionInfo)).body;
      allowed = Parameters.find(({ Name }) => Name === 'ResetType')?.AllowableValues;
    }
    await this.client.post(reset.target, { ResetType: choose('ResetType', RESETS[state], allowed) });
  }

  /** The override goes to the settings resource only if that has one: the GB200's has, and Lenovo's has not. */
  private async overrideResource(host: System): Promise<Bootable> {
    const path = host.body['@Redfish.Settings']?.SettingsObject;
    const settings = path ? await this.client.get(path, bootable) : undefined;
    return settings?.body.Boot && TARGET in settings.body.Boot ? settings : host;
  }

  /** Returns the path of the resource that accepted the override. */
  private async writeOverride(resource: Bootable, wanted: Record<string, unknown>): Promise<string> {
    try {
      await this.client.patch(resource, { Boot: wanted });
      return resource.path;
    } catch (error) {
      if (!(error instanceof RedfishError)) throw error;
      // AMI's firmware accepts the override only in its SD resource.
      if (error.reply.text.includes('OperationSupportedInFutureStateURI') && !resource.path.endsWith('/SD'))
        return this.writeOverride(await this.client.get(`${resource.path.replace(/\/$/, '')}/SD`, bootable), wanted);
      // Supermicro needs Enabled each time, and others refuse it when it is not a change.
      const { [ENABLED]: enabled, ...rest } = wanted;
      if (error.trouble === 'refused' && enabled && enabled === resource.body.Boot?.[ENABLED])
        return this.writeOverride(resource, rest);
      throw error;
    }
  }

  async setBoot(device: BootDevice, firmware: Firmware | undefined): Promise<void> {
    const host = await this.system();
    const resource = await this.overrideResource(host);
    const current = { ...host.body.Boot, ...resource.body.Boot };
    // AMI and ASRock Rack need all three fields, and OpenBMC may have no mode.
    const mode = MODE in current && (firmware ? { uefi: 'UEFI', bios: 'Legacy' }[firmware] : current[MODE]);
    // Supermicro's X11 and X12 offer both, and count their virtual drive as UsbCd. Its Arm boards count it as Cd.
    const { Manufacturer, Model } = host.body;
    const isUsb = device === 'cd' && /^supermicro/i.test(Manufacturer ?? '') && !Model?.startsWith('ARS-');
    const targets = isUsb ? TARGETS.cd.toReversed() : TARGETS[device];
    const target = choose(TARGET, targets, current[`${TARGET}@Redfish.AllowableValues`]);
    const wanted = { [TARGET]: target, [ENABLED]: 'Once', ...(mode ? { [MODE]: mode } : {}) };
    const written = await this.writeOverride(resource, wanted);
    // A PATCH that was applied in part is answered with 200 all the same.
    const found = { ...current, ...(await this.client.get(written, bootable)).body.Boot };
    for (const [field, value] of Object.entries(wanted)) {
      if (found[field] !== value)
        throw new BmcError('not-applied', `it took ${field} ${value}, but still shows ${found[field]}`);
    }
  }

  async insertMedia(url: string): Promise<void> {
    await new VirtualMedia(this.client, (await this.system()).body).insert(url);
  }

  async ejectMedia(name: string): Promise<void> {
    await new VirtualMedia(this.client, (await this.system()).body).eject(name);
  }

  async setPassword(password: string): Promise<void> {
    const { username } = this.target;
    const { AccountService } = (await this.client.get(ROOT, accountRoot)).body;
    if (!AccountService) throw new BmcError('refused', 'it has no account service');
    const { Accounts } = (await this.client.get(AccountService, accountService)).body;
    for (const member of await this.client.members(Accounts, 256)) {
      const found = await this.client.get(member, account);
      if (found.body.UserName === username) return this.client.patch(found, { Password: password });
    }
    throw new BmcError('refused', `it lists no account named ${username}, which may be a directory's`);
  }

  close(): Promise<void> {
    return this.client.http.close();
  }
}
