import { mkdir, readFile, writeFile } from 'node:fs/promises';
import type { container } from '../../../src/contract/protocol/actions/container.ts';
import type { InputOf } from '../../../src/contract/protocol/actions/definition.ts';
import type { ActionContext } from '../actions/action.ts';
import { actionVariables } from '../actions/variables.ts';
import { withHttp } from '../actions/with-http.ts';
import { resolveInRoot } from '../disk/files/mount.ts';
import { writeInRoot } from '../disk/files/write.ts';
import { type PulledImage, pullImage } from './pull.ts';
import { openRepository } from './registry.ts';
import { runtimeSpec } from './spec.ts';

/** The container's `$INGOT_OUTPUT`. */
export const OUTPUT = '/.ingot-output';

function pull(input: InputOf<typeof container>, bundle: string, context: ActionContext): Promise<PulledImage> {
  return withHttp(input, context, (http) => {
    const { repository, version } = openRepository(input, http);
    return pullImage(repository, version, bundle, context);
  });
}

/** Fills the directory `bundle` with all that a runtime needs: `rootfs` and `config.json`. */
export async function prepareBundle(
  input: InputOf<typeof container>,
  bundle: string,
  context: ActionContext,
): Promise<void> {
  const rootfs = `${bundle}/rootfs`;
  const variables = await actionVariables(context, OUTPUT, 'device');
  const { digest, settings } = await pull(input, bundle, context);
  context.log(`pulled ${input.image}, ${digest}`);
  await writeInRoot(rootfs, { path: OUTPUT, content: '', mode: 0o666 });
  await mkdir(await resolveInRoot(rootfs, settings.WorkingDir || '/'), { recursive: true });
  for (const path of ['/etc/resolv.conf', '/etc/hosts']) {
    const content = await readFile(path).catch(() => undefined);
    if (content) await writeInRoot(rootfs, { path, content, mode: 0o644 });
  }
  const spec = await runtimeSpec(input, { settings, rootfs, variables }, context.host);
  await writeFile(`${bundle}/config.json`, JSON.stringify(spec));
}
