import { format } from '../../../src/protocol/actions/format.ts';
import { formatBytes } from '../../../src/protocol/scalars.ts';
import { makeFilesystem } from '../disk/mkfs.ts';
import { readPartitionTable } from '../disk/partition-table.ts';
import { findUnusedVolume, probe } from '../disk/volume.ts';
import { implement } from './action.ts';

export const formatAction = implement(format, async (input, context) => {
  const { signal } = context;
  const volume = await findUnusedVolume(input, context);
  // More likely a forgotten `partition` than a wish to lose them all.
  if (volume.disk && !volume.partition && (await readPartitionTable(volume.disk, signal))?.partitions.length) {
    throw new Error(`${volume.name} has partitions. Name one, or wipe the disk first to format all of it`);
  }
  context.willWrite();
  await makeFilesystem(volume, input, signal);
  const { uuid = '' } = await probe(volume, signal);
  context.log(`${volume.name}: ${input.filesystem}, ${formatBytes(volume.size)}, UUID ${uuid}`);
  return { outputs: { uuid } };
});
