import { bmcUser } from '../../../src/contract/protocol/actions/bmc-user.ts';
import { findLan, openBmc, setUser } from '../bmc.ts';
import { implement } from './action.ts';

export const bmcUserAction = implement(bmcUser, async ({ username, password }, { host, signal, log }) => {
  if (!host.inBootImage) throw new Error("only the agent in Ingot's boot image changes a BMC");
  const send = await openBmc(signal);
  const lan = send && (await findLan(send));
  if (!send || !lan) throw new Error(send ? 'the BMC has no IPv4 address' : 'no BMC was found on this machine');
  log(`${username} is user ${await setUser(send, lan.channel, username, password)} of the BMC at ${lan.address}`);
  return { outputs: { address: lan.address } };
});
