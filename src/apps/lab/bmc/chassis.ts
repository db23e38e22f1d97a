import type { BootDevice } from '../../../contract/protocol/actions/power.ts';

/** What a simulated BMC controls. */
export interface Powered {
  readonly isOn: boolean;
  /** `once` is the boot device that the BMC asks for this time, and `disc` the file in its virtual drive. */
  start(once: BootDevice | undefined, disc?: string): void;
  powerOff(): Promise<void> | void;
  /** Presses the power button. */
  shutDown(): Promise<unknown> | undefined;
}

/** The state behind a BMC of any protocol. */
export class Chassis {
  /** The boot device for the next start only. */
  once: BootDevice | undefined;
  /** The image in the virtual CD drive: its URL, and the downloaded file. */
  disc: { url: string; path: string } | undefined;
  /** Every command that it was given, such as `boot network` or `off`. */
  readonly commands: string[] = [];

  constructor(readonly machine: Powered) {}

  setBoot(device: BootDevice | undefined): void {
    this.commands.push(`boot ${device ?? 'none'}`);
    this.once = device;
  }

  async setPower(state: 'on' | 'off' | 'soft-off'): Promise<void> {
    this.commands.push(state);
    if (state === 'on' && !this.machine.isOn) {
      this.machine.start(this.once, this.disc?.path);
      this.once = undefined;
    } else if (state === 'off') await this.machine.powerOff();
    else if (state === 'soft-off' && this.machine.isOn) await this.machine.shutDown();
  }
}
