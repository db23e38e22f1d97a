import type { BmcScheme, BmcSchemes } from '../../../contract/schema/bmc.ts';
import type { BmcTarget, Driver } from '../driver.ts';
import { Ipmi } from './ipmi.ts';
import { Redfish } from './redfish.ts';
import { WakeOnLan } from './wake-on-lan.ts';
import { Webhook } from './webhook.ts';

type BootDriver = Driver & Required<Pick<Driver, 'setBoot'>>;
type DriverFor<Scheme extends BmcScheme> = BmcSchemes[Scheme]['choosesBoot'] extends true ? BootDriver : Driver;

export const DRIVERS: { [Scheme in BmcScheme]: new (target: BmcTarget) => DriverFor<Scheme> } = {
  ipmi: Ipmi,
  redfish: Redfish,
  'redfish+http': Redfish,
  'webhook+http': Webhook,
  'webhook+https': Webhook,
  wol: WakeOnLan,
};
