import { join } from 'node:path';
import { packagePath } from '../../../src/platform/system/package.ts';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { INGOT } from '../../support/processes.ts';

/** The file that `ingot image build` writes for these arguments. */
export async function builtImage(...args: string[]) {
  const entry = { name: 'built', inputs: [packagePath('src/apps/ingot/image-build')], settings: args };
  const directory = await cached(entry, async (output) => {
    await run(process.execPath, [INGOT, 'image', 'build', ...args, '--file', join(output, 'built.raw.zst')]);
  });
  return join(directory, 'built.raw.zst');
}
