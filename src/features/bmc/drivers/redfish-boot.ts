import type { z } from 'zod';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import { BmcError, type Firmware } from '../driver.ts';
import type { RedfishClient, Resource } from './redfish-client.ts';
import { complainsOf, isRefusal, RedfishError } from './redfish-error.ts';
import { bootable, choose, type System } from './redfish-system.ts';

type Bootable = Resource<z.output<typeof bootable>>;
type Override = Record<string, unknown>;

const TARGETS: Record<BootDevice, string[]> = {
  network: ['Pxe'],
  disk: ['Hdd'],
  cd: ['Cd', 'UsbCd'],
  setup: ['BiosSetup'],
};
const [TARGET, ENABLED, MODE] = ['BootSourceOverrideTarget', 'BootSourceOverrideEnabled', 'BootSourceOverrideMode'];

const without = (override: Override, field: string): Override =>
  Object.fromEntries(Object.entries(override).filter(([name]) => name !== field));

/**
 * The forms of a PATCH, to be tried in order. AMI and ASRock Rack need all fields, and Supermicro falls back to Legacy
 * without the mode. Others refuse an Enabled that is no change, and older iLO and iDRAC refuse any mode.
 */
function formsOf(wanted: Override, current: Bootable): Override[] {
  const forms = wanted[ENABLED] === current.body.Boot?.[ENABLED] ? [wanted, without(wanted, ENABLED)] : [wanted];
  return MODE in wanted ? [...forms, ...forms.map((form) => without(form, MODE))] : forms;
}

/** One system's boot override. */
export class BootOverride {
  constructor(
    private readonly client: RedfishClient,
    private readonly host: System,
  ) {}

  async set(device: BootDevice, firmware: Firmware | undefined): Promise<void> {
    const resource = await this.resource();
    const current = { ...this.host.body.Boot, ...resource.body.Boot };
    // OpenBMC may have no mode.
    const mode = MODE in current && (firmware ? { uefi: 'UEFI', bios: 'Legacy' }[firmware] : current[MODE]);
    // Supermicro's X11 and X12 offer both, and count their virtual drive as UsbCd. Its Arm boards count it as Cd.
    const { Manufacturer, Model } = this.host.body;
    const isUsb = device === 'cd' && /^supermicro/i.test(Manufacturer ?? '') && !Model?.startsWith('ARS-');
    const targets = isUsb ? TARGETS.cd.toReversed() : TARGETS[device];
    const target = choose(TARGET, targets, current[`${TARGET}@Redfish.AllowableValues`]);
    const wanted = { [TARGET]: target, [ENABLED]: 'Once', ...(mode ? { [MODE]: mode } : {}) };
    const { path, sent } = await this.write(resource, wanted);
    // A PATCH that was applied in part is answered with 200 all the same.
    const found = { ...current, ...(await this.client.get(path, bootable)).body.Boot };
    for (const [field, value] of Object.entries(MODE in sent ? wanted : without(wanted, MODE))) {
      if (found[field] !== value)
        throw new BmcError('not-applied', `it took ${field} ${value}, but still shows ${found[field]}`);
    }
  }

  async clear(): Promise<void> {
    const resource = await this.resource();
    const { [ENABLED]: enabled = 'Disabled', [MODE]: mode } = resource.body.Boot ?? {};
    if (enabled === 'Disabled') return;
    const { path } = await this.write(resource, {
      [TARGET]: 'None',
      [ENABLED]: 'Disabled',
      ...(mode ? { [MODE]: mode } : {}),
    });
    const found = (await this.client.get(path, bootable)).body.Boot;
    if (found?.[ENABLED] !== 'Disabled' && found?.[TARGET] !== 'None')
      throw new BmcError('not-applied', `it still shows the boot override ${found?.[TARGET]}`);
  }

  /** The override goes to the settings resource only if that has one: the GB200's has, and Lenovo's has not. */
  private async resource(): Promise<Bootable> {
    const { memory } = this.client.target;
    if (memory.usesSd) {
      const found = await this.futureState().catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
      });
      if (found) return found;
      memory.usesSd = undefined;
    }
    const path = this.host.body['@Redfish.Settings']?.SettingsObject;
    const settings = path ? await this.client.get(path, bootable) : undefined;
    return settings?.body.Boot && TARGET in settings.body.Boot ? settings : this.host;
  }

  /** AMI's firmware accepts and shows the override only in this resource, and has no link to it. */
  private futureState(): Promise<Bootable> {
    return this.client.get(`${this.host.path.replace(/\/$/, '')}/SD`, bootable);
  }

  /** Returns the resource and the form that were accepted. */
  private async write(resource: Bootable, wanted: Override): Promise<{ path: string; sent: Override }> {
    const { path } = resource;
    let refusal: RedfishError | undefined;
    for (const sent of formsOf(wanted, resource)) {
      try {
        const reply = await this.client.patch(resource, { Boot: sent });
        if (!(MODE in sent && complainsOf(reply, MODE))) return { path, sent };
      } catch (error) {
        const belongsInSd = error instanceof RedfishError && error.reply.text.includes('SupportedInFutureStateURI');
        if (belongsInSd && !path.endsWith('/SD')) {
          this.client.target.memory.usesSd = true;
          return this.write(await this.futureState(), wanted);
        }
        if (!isRefusal(error)) throw error;
        // A complaint of the mode says nothing about why the forms without it fail.
        if (!refusal || complainsOf(refusal.reply, MODE)) refusal = error;
      }
    }
    throw refusal;
  }
}
