import { container } from '../../../src/contract/protocol/actions/container.ts';
import { resolveInRoot } from '../disk/files/mount.ts';
import { OUTPUT, prepareBundle } from '../oci/bundle.ts';
import { runBundle } from '../oci/crun.ts';
import { readOutputs } from '../script-variables.ts';
import { assertRoot } from '../system/program.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { implement } from './action.ts';

export const containerAction = implement(container, async (input, context) => {
  assertRoot('running a container');
  // Volumes are mounted only in the container's own namespace, so removing the bundle cannot reach them.
  return withScratchDirectory(async (bundle) => {
    await prepareBundle(input, bundle, context);
    context.willWrite();
    await runBundle(bundle, context);
    return { outputs: await readOutputs(await resolveInRoot(`${bundle}/rootfs`, OUTPUT)) };
  });
});
