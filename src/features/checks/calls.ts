// What a check asks of a BMC itself. None of it changes the power: that is done only by power requests.

import { IngotError } from '../../contract/schema/errors.ts';
import { BmcError, type BmcSession, type Bmcs, bmcUserOf } from '../bmc/index.ts';
import type { HardwareRow } from '../hardware/index.ts';
import type { BmcCall, Outcome } from './stages.ts';

type Call = (session: BmcSession, machine: HardwareRow, bmcs: Bmcs) => Promise<Outcome>;

export const CALLS: Record<BmcCall, Call> = {
  async login({ read, driver }) {
    const [first, state] = [await read(), await read()];
    if (state !== first || (state !== 'on' && state !== 'off'))
      throw new BmcError('busy', `it gives the power state as ${first}, and then as ${state}`);
    // Only the report needs the BMC's model.
    await driver.identify?.().catch((error: unknown) => {
      if (!(error instanceof BmcError) || error.trouble === 'wrong-password') throw error;
    });
    return { found: state };
  },

  async 'look-at-drive'({ driver }, machine, { settings }) {
    const hasDisc = await driver.hasMedia?.();
    if (hasDisc === undefined) return { found: 'no-drive' };
    // An insertion would eject the operator's disc, and Ingot could not put it back.
    if (hasDisc) return { found: 'other-disc' };
    try {
      await settings.isoUrl?.(machine);
      return {};
    } catch (error) {
      if (!(error instanceof IngotError) || error.code === 'unavailable') throw error;
      return { found: 'no-iso', failure: { cause: error.message } };
    }
  },

  async eject({ driver }, machine, bmcs) {
    await bmcs.assertOwn(bmcUserOf(machine));
    await driver.ejectMedia?.(machine.id);
    return {};
  },

  async 'clear-boot'({ driver }, machine, bmcs) {
    await bmcs.assertOwn(bmcUserOf(machine));
    await driver.clearBoot?.();
    return {};
  },
};
