export { type BmcSession, type BmcSettings, Bmcs } from './bmcs.ts';
export { checkBmc, newBmcPassword, setBmcPassword } from './check.ts';
export { BmcError, type BmcTarget, endpointOf, ipmiAddress, type RawExchange, type Switch } from './driver.ts';
export { hardwareBmcRule, unconfirmedAddress, unconfirmedBmc } from './hardware-rule.ts';
export { bmcUserOf, canonicalHost, ownerProblem } from './identity.ts';
export { BmcNames } from './names.ts';
export { findOwnersForUpdate, lockLoginSharers } from './owners.ts';
export { powerStatuses, routineFailures, setPowerFailure } from './store.ts';
