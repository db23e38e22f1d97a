import { bmcUser } from '../../../src/contract/protocol/actions/bmc-user.ts';
import { findLan, openBmc, setUser } from '../bmc.ts';
import { implement } from './action.ts';

export const bmcUserAction = implement(bmcUser, async ({ username, password }, { host, signal, log }) => {
  if (!host.inBootImage) throw new Error("only the agent in Ingot's boot image changes a BMC");
  const ask = await openBmc(signal);
  const lan = ask && (await findLan(ask));
  if (!ask || !lan) throw new Error(ask ? 'the BMC has no IPv4 address' : 'this machine shows no BMC');
  log(`${username} is user ${await setUser(ask, lan.channel, username, password)} of the BMC at ${lan.address}`);
  return { outputs: { address: lan.address } };
});
