import { z } from 'zod';
import { BmcError } from '../driver.ts';
import type { RedfishClient } from './redfish-client.ts';
import { isRefusal, type Message } from './redfish-error.ts';
import { managerOf, type System } from './redfish-system.ts';

// What Dell's iDRAC does only through calls of its own.

const IDRAC = 'iDRAC.Embedded.1';
const action = z.object({ target: z.string() });

/**
 * The action through which this iDRAC boots its virtual CD drive. Undefined if the standard override does that, as it
 * does only in versions 6 and 7 of iDRAC 9. To the others, iDRAC 10 among them, Cd means a physical drive.
 */
export async function dellImportAction(client: RedfishClient, host: System): Promise<string | undefined> {
  if (!/^dell/i.test(host.body.Manufacturer ?? '')) return undefined;
  const { FirmwareVersion, Actions } = (await managerOf(client, host))?.body ?? {};
  if (/^[67]\./.test(FirmwareVersion ?? '')) return undefined;
  // The action's name begins with the version of its schema.
  const found = Object.entries(Actions?.Oem ?? {}).find(([name]) => name.endsWith('.ImportSystemConfiguration'));
  return action.safeParse(found?.[1]).data?.target;
}

/** Imports a profile that holds only iDRAC's own settings, so it restarts nothing. */
export async function setDellFirstBoot(
  client: RedfishClient,
  path: string,
  device: 'VCD-DVD' | 'Normal',
): Promise<void> {
  const setting = (name: string, value: string): string =>
    `<Attribute Name="ServerBoot.1#${name}">${value}</Attribute>`;
  // White space between the elements fails the job.
  const ImportBuffer = `<SystemConfiguration><Component FQDD="${IDRAC}">${setting('BootOnce', 'Enabled')}${setting('FirstBootDevice', device)}</Component></SystemConfiguration>`;
  const post = (Target: string | string[]): Promise<boolean> =>
    client.post(path, { ShareParameters: { Target }, ImportBuffer });
  // iDRAC 10 takes only a list, and clients of older ones have always sent a text.
  const hasEnded = await post(['IDRAC']).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    if (!error.reply.text.includes('LC068')) return post('IDRAC');
    const advice = 'Restart the machine to apply them, or clear its job queue';
    throw new BmcError('refused', `it cannot boot its virtual CD drive while other settings are pending. ${advice}`);
  });
  // Not every iDRAC shows this setting, so only the job's end says that it is in place.
  if (!hasEnded) throw new BmcError('busy', 'its job that sets the boot device has not ended');
}

/** While root has the factory password, iDRAC serves no account. It takes the new one as an attribute of slot 2. */
export async function setDellFactoryPassword(
  client: RedfishClient,
  demand: Message,
  password: string,
): Promise<boolean> {
  if (!demand.MessageId?.endsWith('SWC1908') || client.target.username !== 'root') return false;
  const path = `/redfish/v1/Managers/${IDRAC}/Oem/Dell/DellAttributes/${IDRAC}`;
  await client.patch({ path, etag: undefined }, { Attributes: { 'Users.2.Password': password } });
  return true;
}
