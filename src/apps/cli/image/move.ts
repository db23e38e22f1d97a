import { Argument, type Command } from 'commander';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type ImagePlace, imagePlace, type MoveLine } from '../../../contract/schema/image-store.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { printData } from '../output.ts';

const PROGRESS_MS = 5000;
const AFTERWARDS: Record<ImagePlace, string> = {
  s3: 'Every image is in S3. Backups of the database no longer hold them, so back up the bucket too.',
  database: 'Every image is in the database. New ones go to S3 until you restart the server without --image-store.',
};

async function move(to: ImagePlace, _: unknown, command: Command): Promise<void> {
  let shownAt = Date.now();
  const lines = connect().lines<MoveLine>('/image-store/move', { body: { to } }, 'POST');
  for await (const { progress, moved, error } of lines) {
    if (error) throw new IngotError('failed', error);
    if (moved) {
      if (!printData(command, moved)) console.log(`Moved ${formatBytes(moved.bytes)}. ${AFTERWARDS[to]}`);
      return;
    }
    if (!progress || Date.now() - shownAt < PROGRESS_MS) continue;
    shownAt = Date.now();
    console.error(`${progress.done} of ${progress.total} frames`);
  }
  throw new IngotError('unavailable', 'the server stopped before all was moved. Run the command again to continue');
}

export function addMoveCommand(image: Command): void {
  image
    .command('move')
    .addArgument(new Argument('<place>', 'where to').choices(imagePlace.options))
    .description("Move every image into the server's --image-store, or back. Machines go on installing meanwhile.")
    .addHelpText('after', examples('ingot image move s3', 'ingot image move database'))
    .action(move);
}
