import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { IngotError } from '../../../contract/schema/errors.ts';

const KEPT_LINES = 15;

export interface SandboxOptions {
  /** For the script's environment. Values never become a part of its text. */
  variables?: Record<string, string>;
  args?: string[];
  signal: AbortSignal;
  onLine?: (line: string) => void;
}

/** `$ROOT` gets a /dev with no disk in it, and a /sys that it cannot write and that has no UEFI variables. */
export const PREPARE_ROOT = `
mount -t tmpfs -o mode=755 dev "$ROOT/dev"
for node in null zero full random urandom; do cp -a "/dev/$node" "$ROOT/dev"; done
ln -s /proc/self/fd "$ROOT/dev/fd"
mount -t proc -o ro proc "$ROOT/proc"
mount -t sysfs -o ro sys "$ROOT/sys"
mount -t tmpfs -o mode=755 run "$ROOT/run"
`;

/**
 * Attaches the file `$DISK` as `$LOOP`. A loop device that is detached while it is open stays until it is closed, so
 * it ends with the script, however that ends. The lock keeps the host's udev from giving it a name or a label.
 */
export const ATTACH_DISK = `
LOOP=$(losetup --find --show --partscan --sector-size "$SECTOR_SIZE" "$DISK")
exec 3<"$LOOP"
losetup --detach "$LOOP"
flock 3
`;

/**
 * Runs a shell script with mounts and processes of its own. The kernel removes both when the script ends or this
 * process dies, so there is nothing to undo, and a package's script cannot see the host's services.
 */
export async function inSandbox(script: string, options: SandboxOptions): Promise<string> {
  const { variables, args = [], signal, onLine } = options;
  signal.throwIfAborted();
  const unshare = ['unshare', '--mount', '--uts', '--ipc', '--pid', '--mount-proc', '--kill-child'];
  const proxies = Object.entries(process.env).filter(([name]) => /^(https?|no)_proxy$/.test(name));
  const child = spawn(
    'setpriv',
    ['--pdeathsig=KILL', ...unshare, 'sh', '-euc', `umask 022\n${script}`, 'sh', ...args],
    {
      env: {
        ...Object.fromEntries(proxies),
        PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
        LC_ALL: 'C',
        DEBIAN_FRONTEND: 'noninteractive',
        ...variables,
      },
      stdio: ['ignore', 'pipe', 'pipe'],
      // Ctrl-C is for this process to handle.
      detached: true,
    },
  );
  const lines: string[] = [];
  for (const input of [child.stdout, child.stderr])
    createInterface({ input }).on('line', (line) => {
      lines.push(line);
      onLine?.(line);
    });
  const stop = (): boolean => child.kill('SIGKILL');
  signal.addEventListener('abort', stop);
  const [status] = await once(child, 'close').finally(() => signal.removeEventListener('abort', stop));
  signal.throwIfAborted();
  if (status !== 0) throw new ScriptFailure(lines);
  return lines.join('\n');
}

export class ScriptFailure extends IngotError {
  readonly output: string;

  constructor(lines: string[]) {
    super('failed', lines.slice(-KEPT_LINES).join('\n'));
    this.output = lines.join('\n');
  }
}
