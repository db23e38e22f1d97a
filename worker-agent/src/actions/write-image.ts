import { writeImage } from '../../../src/protocol/actions/write-image.ts';
import { displayUrl } from '../../../src/protocol/image.ts';
import { formatBytes } from '../../../src/protocol/scalars.ts';
import { growLastPartition, moveBackupGpt, rereadPartitionTable } from '../disk/partition-table.ts';
import { download } from '../http/download.ts';
import { expectedChecksum } from '../image/checksum.ts';
import { decodeImage } from '../image/decode.ts';
import { DiskWriter } from '../image/disk-writer.ts';
import { implement } from './action.ts';

export const writeImageAction = implement(writeImage, async (input, context) => {
  const { host, signal } = context;
  const log = (line: string) => context.log(line);
  const http = { signal, log, ca: input.ca, proxy: input.proxy, refuseLoopback: host.inBootImage };
  const name = displayUrl(input.image);
  const disk = await host.disks.choose(input.disk, context);
  const expected = await expectedChecksum(input.checksum, input.image, http);
  log(`Writing ${name} to ${disk.device}`);
  const writer = await DiskWriter.open(disk, signal, () => context.willWrite());
  try {
    const open = (signal: AbortSignal) => download(input.image, { ...http, signal });
    const { size, digest } = await decodeImage({ name, expected, open }, writer, context);
    const layout = await writer.commit(size);
    log(`Wrote ${formatBytes(size)}, ${digest}`);
    if (layout) await moveBackupGpt(disk, signal);
    if (input.grow) await growLastPartition(disk, signal);
    await rereadPartitionTable(disk, signal);
    return { outputs: { digest } };
  } finally {
    await writer.close();
  }
});
