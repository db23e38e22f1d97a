import { z } from 'zod';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import type { PowerState } from '../../../contract/schema/bmc.ts';
import { BmcError, type BmcTarget, type Driver, type Firmware, parsePowerState, type Switch } from '../driver.ts';
import { setOwnPassword } from './redfish-accounts.ts';
import { BootOverride } from './redfish-boot.ts';
import { RedfishClient } from './redfish-client.ts';
import { dellImportAction, setDellFirstBoot } from './redfish-dell.ts';
import { VirtualMedia } from './redfish-media.ts';
import { choices, choose, managerOf, readSystem, resetOf } from './redfish-system.ts';

const actionInfo = z.object({ Parameters: z.array(z.object({ Name: z.string(), AllowableValues: choices })) });

const RESETS: Record<Switch, string[]> = { on: ['On', 'ForceOn'], off: ['ForceOff'], 'soft-off': ['GracefulShutdown'] };

export class Redfish implements Driver {
  private readonly client: RedfishClient;

  constructor(private readonly target: BmcTarget) {
    this.client = new RedfishClient(target);
  }

  async power(): Promise<PowerState> {
    return parsePowerState((await readSystem(this.client)).body.PowerState);
  }

  async setPower(state: Switch): Promise<void> {
    const reset = resetOf(await readSystem(this.client));
    if (!reset) throw new BmcError('refused', 'its system has no reset action');
    const info = reset['@Redfish.ActionInfo'];
    let allowed = reset['ResetType@Redfish.AllowableValues'];
    if (!allowed && info) {
      const { Parameters } = (await this.client.get(info, actionInfo)).body;
      allowed = Parameters.find(({ Name }) => Name === 'ResetType')?.AllowableValues;
    }
    // A shutdown's task can take long, and the caller waits for the state without holding the BMC.
    const ResetType = choose('ResetType', RESETS[state], allowed);
    await this.client.post(reset.target, { ResetType }, this.target.timeoutMs);
  }

  async setBoot(device: BootDevice, firmware: Firmware | undefined): Promise<void> {
    const { client } = this;
    const host = await readSystem(client);
    const dellImport = device === 'cd' && (await dellImportAction(client, host));
    // With no virtual disc, the operator means a physical one.
    if (!dellImport || !(await new VirtualMedia(client, host).hasDisc()))
      return new BootOverride(client, host).set(device, firmware);
    this.target.memory.hasSetDellBoot = true;
    await setDellFirstBoot(client, dellImport, 'VCD-DVD');
  }

  async clearBoot(): Promise<void> {
    const { client, target } = this;
    const host = await readSystem(client);
    await new BootOverride(client, host).clear();
    const dellImport = target.memory.hasSetDellBoot && (await dellImportAction(client, host));
    if (dellImport) await setDellFirstBoot(client, dellImport, 'Normal');
    target.memory.hasSetDellBoot = undefined;
  }

  private async media(): Promise<VirtualMedia> {
    return new VirtualMedia(this.client, await readSystem(this.client));
  }

  async insertMedia(url: string): Promise<void> {
    await (await this.media()).insert(url);
  }

  async ejectMedia(name: string): Promise<void> {
    await (await this.media()).eject(name);
  }

  async hasMedia(): Promise<boolean | undefined> {
    return (await this.media()).hasDisc();
  }

  async identify(): Promise<void> {
    await managerOf(this.client, await readSystem(this.client));
  }

  setPassword(password: string): Promise<void> {
    return setOwnPassword(this.client, password);
  }

  close(): Promise<void> {
    return this.client.close();
  }
}
