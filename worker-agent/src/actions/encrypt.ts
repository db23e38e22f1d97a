import { encrypt } from '../../../src/contract/protocol/actions/encrypt.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { type ActionContext, assertBootImage } from '../context.ts';
import { assertCanEncrypt, formatLuks, openLuks } from '../disk/luks/format.ts';
import { LUKS_HEADER_BYTES } from '../disk/luks/layers.ts';
import { clearEnds } from '../disk/raw.ts';
import { WITHOUT_UDEV } from '../disk/stack.ts';
import { assertUnpartitioned, deviceVolume, findUnusedVolume, findVolume } from '../disk/volume.ts';
import { tryProgram } from '../system/program.ts';
import { implement } from './action.ts';

async function checkMachine(context: ActionContext): Promise<void> {
  assertBootImage(context, 'encrypt');
  await assertCanEncrypt(context.signal);
}

const action = implement(encrypt, async ({ name, ...selector }, context) => {
  const { signal } = context;
  await checkMachine(context);
  const device = `/dev/mapper/${name}`;
  if (await deviceVolume(device)) throw new Error(`${device} exists already. Wipe its disks, or choose another name`);
  const volume = await findUnusedVolume(selector, context);
  await assertUnpartitioned(volume, signal);
  if (volume.size <= LUKS_HEADER_BYTES)
    throw new Error(`${volume.name} has ${formatBytes(volume.size)}, and LUKS takes ${formatBytes(LUKS_HEADER_BYTES)}`);
  context.willWrite();
  await clearEnds(volume);
  const { uuid, key } = await formatLuks(volume.path, signal);
  try {
    await openLuks(volume.path, name, signal);
    const { size } = await findVolume({ device }, context);
    context.log(`${device}: LUKS2, ${formatBytes(size)}, on ${volume.name}, UUID ${uuid}, unlocked by the TPM`);
  } catch (error) {
    // The server gets no key with this failure, so no later action may put data here.
    await tryProgram('dmsetup', ['remove', name], { env: WITHOUT_UDEV });
    throw error;
  }
  return { outputs: { uuid }, recoveryKey: { volume: name, uuid, key } };
});

export const encryptAction: typeof action = { ...action, checkMachine };
