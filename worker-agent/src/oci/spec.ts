import { mkdir, readFile, realpath } from 'node:fs/promises';
import type { container } from '../../../src/contract/protocol/actions/container.ts';
import type { InputOf } from '../../../src/contract/protocol/actions/definition.ts';
import { resolveInRoot } from '../disk/files/mount.ts';
import type { Host } from '../host.ts';
import { SYSTEM_PATH } from '../system/program.ts';
import type { RunSettings } from './pull.ts';

type Input = InputOf<typeof container>;

interface Mount {
  destination: string;
  type: string;
  source: string;
  options: string[];
}

/** The capabilities that affect only the container's own files and processes. */
const CONFINED = 'CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP SETFCAP SYS_CHROOT AUDIT_WRITE';
const PRIVILEGED = `${CONFINED} DAC_READ_SEARCH LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW
  IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
  SYS_TTY_CONFIG MKNOD LEASE AUDIT_CONTROL AUDIT_READ MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND
  PERFMON BPF CHECKPOINT_RESTORE`;

function bind(source: string, destination: string, ...options: string[]): Mount {
  return { destination, type: 'bind', source, options };
}

function kernelMount(type: string, destination: string, ...options: string[]): Mount {
  return { destination, type, source: type, options };
}

/** When the agent is a plain process, a container sees the mapped disks and none of the host's. */
async function systemMounts({ inBootImage, disks }: Host): Promise<Mount[]> {
  if (inBootImage) return [kernelMount('proc', '/proc'), bind('/sys', '/sys', 'rbind'), bind('/dev', '/dev', 'rbind')];
  return [
    kernelMount('proc', '/proc', 'ro'),
    kernelMount('sysfs', '/sys', 'ro'),
    kernelMount('tmpfs', '/dev', 'mode=755'),
    ...(await disks.list()).map(({ path, device }) => bind(path, device, 'bind')),
  ];
}

async function volumeMounts(volumes: string[], { inBootImage }: Host): Promise<Mount[]> {
  const mounts: Mount[] = [];
  for (const volume of volumes) {
    const [source = '', destination = '', access = 'rw'] = volume.split(':');
    if (source === destination && /^\/dev(\/|$)/.test(source)) continue;
    const existing = await realpath(source).catch(() => undefined);
    if (!inBootImage && /^\/dev(\/|$)/.test(existing ?? source)) {
      throw new Error(
        `the volume ${volume} is refused: as a plain process the agent uses only the disks given with --disk`,
      );
    }
    if (!existing) await mkdir(source, { recursive: true });
    mounts.push(bind(source, destination, access, ...(inBootImage ? ['rbind'] : ['bind', 'nodev'])));
  }
  return mounts;
}

/** `USER[:GROUP]`, each a number or a name in the image's own files. */
async function userOf(userAndGroup: string, rootfs: string): Promise<{ uid: number; gid: number }> {
  const lookUp = async (file: string, key: string): Promise<string[]> => {
    const text = await readFile(await resolveInRoot(rootfs, file), 'utf8').catch(() => '');
    const row = text
      .split('\n')
      .map((line) => line.split(':'))
      .find(([name, , id]) => name === key || id === key);
    if (row) return row.slice(2);
    if (/^\d+$/.test(key) || key === 'root') return [key === 'root' ? '0' : key, '0'];
    throw new Error(`the image runs as ${userAndGroup}, but its ${file} has no ${key}`);
  };
  const [user, group] = userAndGroup.split(':');
  const [uid, primary] = await lookUp('/etc/passwd', user || '0');
  return { uid: Number(uid), gid: Number(group ? (await lookUp('/etc/group', group))[0] : primary) };
}

/** The config.json of the OCI runtime specification. */
export async function runtimeSpec(
  input: Input,
  { settings, rootfs, variables }: { settings: RunSettings; rootfs: string; variables: Record<string, string> },
  host: Host,
): Promise<object> {
  const command = input.command ?? (input.entrypoint ? [] : settings.Cmd) ?? [];
  const args = [...(input.entrypoint ?? settings.Entrypoint ?? []), ...command];
  if (args.length === 0) throw new Error('the image has no entrypoint or command of its own. Give a command');
  const given = Object.entries({ ...variables, ...input.env }).map(([key, value]) => `${key}=${value}`);
  const env = new Map(
    [`PATH=${SYSTEM_PATH}`, ...(settings.Env ?? []), ...given].map((pair) => [pair.split('=')[0], pair]),
  );
  const user = await userOf(settings.User ?? '', rootfs);
  const bounding = (host.inBootImage ? PRIVILEGED : CONFINED).split(/\s+/).map((name) => `CAP_${name}`);
  const granted = user.uid === 0 ? bounding : [];
  return {
    ociVersion: '1.0.2',
    root: { path: rootfs },
    process: {
      args,
      user,
      env: [...env.values()],
      cwd: settings.WorkingDir || '/',
      capabilities: { bounding, effective: granted, permitted: granted },
    },
    mounts: [...(await systemMounts(host)), ...(await volumeMounts(input.volumes, host))],
    linux: { namespaces: ['mount', 'ipc', 'uts', ...(input.pid ? [] : ['pid'])].map((type) => ({ type })) },
  };
}
