import { mkdir, readFile, writeFile } from 'node:fs/promises';
import type { container } from '../../../src/contract/protocol/actions/container.ts';
import type { InputOf } from '../../../src/contract/protocol/actions/definition.ts';
import type { ActionContext } from '../context.ts';
import { resolveInRoot } from '../disk/files/mount.ts';
import { writeInRoot } from '../disk/files/write.ts';
import { actionVariables } from '../script-variables.ts';
import { withHttp } from '../with-http.ts';
import { pullImage } from './pull.ts';
import { openRepository } from './registry.ts';
import { runtimeSpec } from './spec.ts';

/** The container's `$INGOT_OUTPUT`. */
export const OUTPUT = '/.ingot-output';

/** Fills the directory `bundle` with all that a runtime needs: `rootfs` and `config.json`. */
export async function prepareBundle(
  input: InputOf<typeof container>,
  bundle: string,
  context: ActionContext,
): Promise<void> {
  const rootfs = `${bundle}/rootfs`;
  const variables = await actionVariables(context, OUTPUT, 'device');
  const { digest, settings } = await withHttp(input, context, (http) =>
    pullImage(openRepository(input, http), bundle, context),
  );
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
