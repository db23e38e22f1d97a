import { onTestFinished } from 'vitest';
import type { Profile } from '../../../src/apps/lab/bmc/redfish/profile.ts';
import { Redfish } from '../../../src/features/bmc/drivers/redfish.ts';
import { Box, redfish, target } from './support.ts';

export const ISO = 'http://192.0.2.1/media/id-1.iso';

/** A vendor's BMC. `call` uses a new driver each time, with the memory of the last, as the server does. */
export async function vendorBmc(profile: Profile) {
  const box = new Box();
  const bmc = await redfish(box, undefined, profile);
  bmc.login.username = 'root';
  bmc.download = async () => 'copy';
  onTestFinished(() => bmc.close());
  const fields = { ...bmc.login, memory: {}, timeoutMs: 3000 };
  async function call<T>(work: (driver: Redfish) => Promise<T>, more: object = {}) {
    const driver = new Redfish(target(bmc.address, { ...fields, ...more }));
    return work(driver).finally(() => driver.close());
  }
  return { box, bmc, call, power: (more?: object) => call((driver) => driver.power(), more) };
}
