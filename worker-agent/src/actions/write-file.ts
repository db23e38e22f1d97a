import { writeFile } from '../../../src/contract/protocol/actions/write-file.ts';
import { findRoot } from '../disk/files/installed-system.ts';
import { writeFiles } from '../disk/files/write.ts';
import { implement } from './action.ts';

export const writeFileAction = implement(writeFile, async (input, context) => {
  const { path, uid, gid } = input;
  const volume = await findRoot(input, context);
  const content = Buffer.from(input.content, input.encoding === 'base64' ? 'base64' : 'utf8');
  const directoryMode = input.directoryMode === undefined ? undefined : Number.parseInt(input.directoryMode, 8);
  await writeFiles(volume, [{ path, content, mode: Number.parseInt(input.mode, 8), directoryMode, uid, gid }], context);
  context.log(`wrote ${content.length} bytes to ${path} on ${volume.name}`);
});
