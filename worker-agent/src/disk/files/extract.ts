import { assertRoot, tryProgram } from '../../system/program.ts';
import { withScratchDirectory } from '../../system/scratch.ts';

// tar follows the symbolic links that it finds in its target, wherever they lead. So it runs in a root of its own,
// where all but the target is read-only. The mounts exist only in its namespace.
const JAIL = `
jail=$1 target=$2
shift 2
mount -t tmpfs tmpfs "$jail"
for directory in /bin /lib /lib64 /usr; do
  [ -d $directory ] || continue
  mkdir "$jail$directory"
  mount -o bind,ro $directory "$jail$directory"
done
mkdir "$jail/target"
mount --rbind "$target" "$jail/target"
mount -o remount,bind,ro "$jail"
exec chroot "$jail" "$@"
`;

const TAR = [
  ...['tar', '--extract', '--file=-', '--directory=/target', '--warning=none'],
  ...['--numeric-owner', '--preserve-permissions', '--acls', '--xattrs', '--xattrs-include=*'],
  // A directory entry for lib/ must not replace the link to usr/lib.
  '--keep-directory-symlink',
  // Reads to the very end, so that a checksum sees every byte.
  '--ignore-zeros',
];

/** Unpacks an uncompressed tar stream into `target`, and cannot write anywhere else. */
export async function extractTar(archive: AsyncIterable<Buffer>, target: string, signal: AbortSignal): Promise<void> {
  assertRoot('unpacking an archive');
  const { exitCode, stderr } = await withScratchDirectory((jail) =>
    tryProgram('unshare', ['--mount', 'sh', '-ec', JAIL, 'sh', jail, target, ...TAR], { input: archive, signal }),
  );
  if (exitCode !== 0) throw new Error(`cannot unpack the archive: ${stderr.split('\n').slice(-4).join('; ')}`);
}
