import type { BootDevice } from '../../../../contract/protocol/actions/power.ts';
import { etagOf, preconditionFailure } from './etags.ts';
import { type Bmc, systemPath } from './profile.ts';
import { DONE, link, type Request, type Response, type Routes, redfishError, resource } from './protocol.ts';

const MODE = 'BootSourceOverrideMode';

/** A system's one-time boot override. */
export class BootOverride {
  /** A target that was accepted, and names no device of this machine. */
  private absent: string | undefined;
  private readonly devices: Record<string, BootDevice>;

  constructor(private readonly bmc: Bmc) {
    const { virtualCd = 'Cd' } = bmc.profile.boot;
    const cd = virtualCd === 'dell-import' ? {} : ({ [virtualCd]: 'cd' } as const);
    this.devices = { Pxe: 'network', Hdd: 'disk', BiosSetup: 'setup', ...cd };
  }

  get etag(): string {
    return etagOf(this.bmc.profile, `${this.absent ?? this.bmc.chassis.once}-${this.bmc.mode}`);
  }

  /** The machine has started. */
  spend(): void {
    this.absent = undefined;
  }

  private get target(): string | undefined {
    return this.absent ?? Object.keys(this.devices).find((key) => this.devices[key] === this.bmc.chassis.once);
  }

  private show(target: string | undefined): object {
    const { targets, mode } = this.bmc.profile.boot;
    return {
      BootSourceOverrideEnabled: target ? 'Once' : 'Disabled',
      [MODE]: mode === 'absent' ? undefined : this.bmc.mode,
      BootSourceOverrideTarget: target ?? 'None',
      'BootSourceOverrideTarget@Redfish.AllowableValues': targets,
    };
  }

  /** Its part of the system's resource. */
  properties(): object {
    const { writtenAt, hasPendingOrder } = this.bmc.profile.boot;
    const settings = hasPendingOrder ? 'Pending' : writtenAt === 'Settings' && writtenAt;
    return {
      Boot: this.show(writtenAt ? undefined : this.target),
      ...(settings && { '@Redfish.Settings': { SettingsObject: link(`${systemPath(this.bmc.profile)}/${settings}`) } }),
    };
  }

  private refusal(boot: Record<string, string>): Response | undefined {
    const { targets, mode, isLockedDuringPost } = this.bmc.profile.boot;
    const { BootSourceOverrideTarget: target, BootSourceOverrideEnabled: enabled } = boot;
    if (isLockedDuringPost && this.bmc.isInPost && this.bmc.chassis.machine.isOn)
      return redfishError(400, 'iLO.2.15.UnableToModifyDuringSystemPOST');
    if ((target && !targets.includes(target)) || enabled === 'Continuous')
      return redfishError(400, 'PropertyValueNotInList');
    if (!(MODE in boot))
      return mode === 'required' ? redfishError(400, 'PropertyMissing', undefined, [MODE]) : undefined;
    if (mode === 'absent') return redfishError(400, 'PropertyUnknown', undefined, [MODE]);
    if (mode === 'refused') return redfishError(400, 'PropertyNotWritable', undefined, [MODE]);
    if (mode !== 'refused-with-200') return undefined;
    const message = { MessageId: 'IDRAC.1.6.SYS410', Message: 'Read-only attribute', RelatedProperties: [MODE] };
    return { status: 200, body: { error: { '@Message.ExtendedInfo': [message] } } };
  }

  private patch(request: Request): Response {
    const { bmc } = this;
    const { Boot = {} } = request.body;
    const refusal = preconditionFailure(bmc.profile, request, this.etag) ?? this.refusal(Boot);
    if (refusal) return refusal;
    const { BootSourceOverrideTarget: target = this.target ?? 'None', BootSourceOverrideEnabled: enabled } = Boot;
    const isEnabled = (enabled ? enabled === 'Once' : this.target) && target !== 'None';
    bmc.mode = Boot[MODE] ?? (bmc.profile.boot.mode === 'reverts' ? 'Legacy' : bmc.mode);
    bmc.chassis.setBoot(isEnabled ? this.devices[target] : undefined);
    this.absent = isEnabled && !this.devices[target] ? target : undefined;
    return DONE;
  }

  routes(): Routes {
    const system = systemPath(this.bmc.profile);
    const { writtenAt, hasPendingOrder } = this.bmc.profile.boot;
    if (!writtenAt)
      return {
        [`PATCH ${system}`]: (request) => this.patch(request),
        ...(hasPendingOrder && resource(`${system}/Pending`, { Boot: { BootOrder: ['Boot0001'] } })),
      };
    const elsewhere = writtenAt === 'SD' ? 'Ami.1.0.OperationSupportedInFutureStateURI' : 'PropertyNotWritable';
    return {
      [`PATCH ${system}`]: () => redfishError(400, elsewhere),
      [`PATCH ${system}/${writtenAt}`]: (request) => this.patch(request),
      ...resource(`${system}/${writtenAt}`, { Boot: this.show(this.target) }, this.etag),
    };
  }
}
