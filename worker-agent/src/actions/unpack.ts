import { mkdir } from 'node:fs/promises';
import { unpack } from '../../../src/contract/protocol/actions/unpack.ts';
import { displayUrl } from '../../../src/contract/protocol/image.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { Digests, expectedChecksum } from '../../../src/imaging/checksum.ts';
import { unpacked } from '../../../src/imaging/compression/decompress.ts';
import { download } from '../../../src/imaging/http/download.ts';
import { extractTar } from '../disk/files/extract.ts';
import { withMountTree } from '../disk/files/mount.ts';
import { findMounts } from '../disk/files/mount-list.ts';
import { withHttp } from '../with-http.ts';
import { implement } from './action.ts';

export const unpackAction = implement(unpack, (input, context) =>
  withHttp(input, context, async (http) => {
    const { signal } = http;
    const name = displayUrl(input.archive);
    const mounts = await findMounts(input.mounts, context);
    const digests = new Digests(await expectedChecksum(input.checksum, input.archive, http));
    const { size, body } = await download(input.archive, http);
    const archive = digests.read(body, (bytes) => context.progress(bytes, size));
    const tarDigests = input.tarChecksum && new Digests(await expectedChecksum(input.tarChecksum, input.archive, http));
    const tar = unpacked(archive, signal);
    await withMountTree(
      signal,
      async (tree) => {
        context.willWrite();
        for (const { path, volume, options } of mounts) {
          if (path !== 'swap') await tree.mountVolume(volume, path, options.filter(isForInstalling));
        }
        const target = await tree.resolve(input.directory ?? '/');
        await mkdir(target, { recursive: true });
        await extractTar(tarDigests ? tarDigests.read(tar) : tar, target, signal);
      },
      context.log,
    );
    if (digests.bytes === 0) throw new Error(`${name} is empty`);
    const digest = digests.verify(name);
    if (tarDigests) tarDigests.verify(`the tar archive in ${name}`);
    context.log(`unpacked ${name}: ${formatBytes(digests.bytes)}, ${digest}`);
    return { outputs: { digest } };
  }),
);

/** Other mount options, such as `ro` and `noexec`, are meant for the installed system. */
function isForInstalling(option: string): boolean {
  return /^(subvol|compress)/.test(option);
}
