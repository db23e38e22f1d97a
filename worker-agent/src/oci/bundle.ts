import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { type container, parseReference } from '../../../src/protocol/actions/container.ts';
import type { InputOf } from '../../../src/protocol/actions/definition.ts';
import type { ActionContext } from '../actions/action.ts';
import { actionVariables } from '../actions/variables.ts';
import { withHttp } from '../actions/with-http.ts';
import { resolveInRoot } from '../disk/files/mount.ts';
import { writeInRoot } from '../disk/files/write.ts';
import { type PulledImage, pullImage } from './pull.ts';
import { Repository } from './registry.ts';
import { runtimeSpec } from './spec.ts';

/** The container's `$INGOT_OUTPUT`. */
export const OUTPUT = '/.ingot-output';

function pull(input: InputOf<typeof container>, bundle: string, context: ActionContext): Promise<PulledImage> {
  const { image, mirror, plainHttp, username, password } = input;
  const reference = parseReference(image);
  if (!reference) throw new Error(`${image} is not an image reference`);
  const { registry, repository, version } = reference;
  const { origin, pathname } = new URL(mirror || `${plainHttp ? 'http' : 'https'}://${registry}`);
  // By Docker's convention, which mirrors follow, a bare name lives in library/.
  const parts = [...pathname.split('/'), !registry && !repository.includes('/') && 'library', repository];
  const login = username && password ? { username, password } : undefined;
  return withHttp(input, context, (http) =>
    pullImage(new Repository(origin, parts.filter(Boolean).join('/'), http, login), version, bundle, context),
  );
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
