import { format } from '../../../src/contract/protocol/actions/format.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { makeFilesystem } from '../disk/mkfs.ts';
import { assertUnpartitioned, findUnusedVolume, probe } from '../disk/volume.ts';
import { implement } from './action.ts';

export const formatAction = implement(format, async (input, context) => {
  const { signal } = context;
  const volume = await findUnusedVolume(input, context);
  await assertUnpartitioned(volume, signal);
  context.willWrite();
  await makeFilesystem(volume, input, signal);
  const { uuid = '' } = await probe(volume, signal);
  context.log(`${volume.name}: ${input.filesystem}, ${formatBytes(volume.size)}, UUID ${uuid}`);
  return { outputs: { uuid } };
});
