import { z } from 'zod';
import { BmcError } from '../driver.ts';
import type { RedfishClient, Resource } from './redfish-client.ts';
import { setDellFactoryPassword } from './redfish-dell.ts';
import { type Message, passwordDemand, RedfishError } from './redfish-error.ts';
import { link, ROOT } from './redfish-transport.ts';

const root = z.object({ AccountService: link.nullish() });
const accountService = z.object({ Accounts: link });
const account = z.object({ UserName: z.string().nullish() });

const demandIn = (error: unknown): Message | undefined =>
  error instanceof RedfishError ? passwordDemand(error.reply) : undefined;

async function findAccount(client: RedfishClient): Promise<Resource<unknown>> {
  const { username } = client.target;
  const { AccountService } = (await client.get(ROOT, root)).body;
  if (!AccountService) throw new BmcError('refused', 'it has no account service');
  const { Accounts } = (await client.get(AccountService, accountService)).body;
  for (const member of await client.members(Accounts)) {
    // A user may be allowed to read only its own account.
    const found = await client.get(member, account).catch((error: unknown) => {
      if (!(error instanceof RedfishError && error.reply.status === 403)) throw error;
    });
    if (found && found.body.UserName === username) return found;
  }
  throw new BmcError('refused', `it lists no account named ${username}, which may be a directory's`);
}

/** Tries the places where vendors keep the factory's account. One counts only if it shows the user's name. */
async function probeAccounts(client: RedfishClient): Promise<Resource<unknown> | undefined> {
  const { username = '' } = client.target;
  for (const id of ['1', '2', encodeURIComponent(username)]) {
    const found = await client.get(`${ROOT}AccountService/Accounts/${id}`, account).catch((error: unknown) => {
      if (!(error instanceof RedfishError && error.trouble === 'refused')) throw error;
    });
    if (found && found.body.UserName === username) return found;
  }
  return undefined;
}

/** A BMC that demands a new password lists no accounts. Its message names the one to change (DSP0266). */
async function demandedAccount(client: RedfishClient, { MessageArgs }: Message): Promise<Resource<unknown>> {
  const { username, machine } = client.target;
  const path = MessageArgs?.find((arg): arg is string => typeof arg === 'string' && /\/Accounts\/./i.test(arg));
  const advice = `Change it in the BMC's web interface, and run: ingot hardware set-bmc ${machine.name} --password-file FILE`;
  if (!path) {
    const found = await probeAccounts(client);
    if (found) return found;
    throw new BmcError('refused', `it demands a new password, and does not say where to send it. ${advice}`);
  }
  const found = await client.get(path, account).catch((error: unknown) => {
    if (!demandIn(error)) throw error;
  });
  const name = found?.body.UserName;
  if (name && name !== username)
    throw new BmcError(
      'refused',
      `it demands a new password for ${username}, but names the account of ${name}. ${advice}`,
    );
  return found ?? { path, etag: undefined, body: undefined };
}

/** Changes the password of the user that is logged in. */
export async function setOwnPassword(client: RedfishClient, password: string): Promise<void> {
  let own: Resource<unknown>;
  try {
    own = await findAccount(client);
  } catch (error) {
    const demand = demandIn(error);
    if (!demand) throw error;
    if (await setDellFactoryPassword(client, demand, password)) return;
    own = await demandedAccount(client, demand);
  }
  await client.patch(own, { Password: password });
}
