import { posix } from 'node:path';
import { isHttpUrl } from '../../../contract/protocol/image.ts';
import { registryInputs } from './container.ts';
import { rootio } from './rootio.ts';
import { BadVariable, type Call, NeedsContainer, type TinkerbellStep } from './step.ts';

// Ingot detects formats, codecs and filesystems from the content, so it ignores the variables that name them.

function urlIn(variable: string, call: Call): string {
  const url = call.need(variable);
  if (!isHttpUrl(url)) throw new BadVariable(variable, `${variable} must be an HTTP(S) URL`);
  return url;
}

/** The inputs that every way to write an image has. */
function imageTarget(call: Call): Record<string, unknown> {
  return { disk: call.wholeDisk(call.need('DEST_DISK')), ...(call.isTrue('INGOT_SKIP_CHECK') && { skipCheck: true }) };
}

function image2disk(call: Call): TinkerbellStep {
  call.ignore('COMPRESSED', 'PROGRESS_INTERVAL_SECONDS', 'TEXT_LOGGING');
  // The waits double from one second, so n retries span 2^n seconds.
  const span = (Number(call.get('RETRY_DURATION_MINUTES')) || 10) * 60;
  const retries = call.isTrue('RETRY_ENABLED') ? Math.min(100, Math.ceil(Math.log2(Math.max(2, span)))) : 0;
  return {
    uses: 'write-image',
    with: { image: urlIn('IMG_URL', call), ...imageTarget(call) },
    retries,
  };
}

function qemuimg2disk(call: Call): TinkerbellStep {
  const image = call.need('IMG_URL');
  if (!isHttpUrl(image) || /\.(vmdk|vhdx?|vdi|qed|vpc)$/i.test(new URL(image).pathname))
    throw new NeedsContainer('Ingot reads raw and qcow2 images, over HTTP(S)');
  if (!/^(host_device|raw)$/.test(call.get('FORMAT') ?? 'raw'))
    throw new NeedsContainer('its FORMAT is not host_device or raw');
  if (call.get('EXTRA_ARGS')) throw new NeedsContainer('it has EXTRA_ARGS');
  return { uses: 'write-image', with: { image, ...imageTarget(call) } };
}

function oci2disk(call: Call): TinkerbellStep {
  call.ignore('COMPRESSED');
  if (call.isTrue('SKIP_VERIFY') && !call.registry.registry_ca)
    throw new NeedsContainer(
      "it has SKIP_VERIFY, and Ingot checks certificates. Give the registry's as the parameter registry_ca",
    );
  const [username, password] = [call.get('REGISTRY_USERNAME'), call.get('REGISTRY_PASSWORD')];
  const source = registryInputs(call.need('IMG_URL'), call, username && password ? { username, password } : undefined);
  return { uses: 'write-artifact', with: { ...source, ...imageTarget(call) } };
}

function archive2disk(call: Call): TinkerbellStep {
  call.ignore('ARCHIVE_TYPE', 'FS_TYPE', 'HTTP_CLIENT_TIMEOUT_MINUTES');
  const skipsChecksum = call.isTrue('INSECURE_NO_TARFILE_CHECKSUM_VERIFICATION');
  // Tinkerbell's own guides give this first version no checksum.
  const isOld = call.action.image.endsWith(':v1.0.0');
  if (isOld && !skipsChecksum && !call.get('TARFILE_CHECKSUM'))
    call.warnings.push('the archive is not verified, because it has no TARFILE_CHECKSUM');
  const directory = posix.resolve('/', call.get('DEST_PATH') ?? '/');
  return {
    uses: 'unpack',
    with: {
      archive: urlIn('ARCHIVE_URL', call),
      tarChecksum: skipsChecksum || isOld ? call.get('TARFILE_CHECKSUM') : call.need('TARFILE_CHECKSUM'),
      directory: directory === '/' ? undefined : directory,
      mounts: [{ path: '/', ...call.volume(call.need('DEST_DISK')) }],
    },
  };
}

function writefile(call: Call): TinkerbellStep {
  call.ignore('FS_TYPE');
  const generating = ['BOOTCONFIG_CONTENTS', 'HEGEL_URLS', 'STATIC_BOTTLEROCKET', 'STATIC_NETPLAN'].find((name) =>
    call.get(name),
  );
  if (generating) throw new NeedsContainer(`only EKS Anywhere's build knows ${generating}`);
  const missing = ['UID', 'GID', 'MODE', 'DIRMODE'].filter((name) => !call.get(name));
  if (missing.length > 0)
    call.warnings.push(
      `it has no ${missing.join(', ')}. By default root owns the file, with mode 0644, and new directories, with 0755`,
    );
  const octal = (variable: string): string | undefined => call.get(variable)?.replace(/^0o/, '0').padStart(3, '0');
  return {
    uses: 'write-file',
    with: {
      ...call.volume(call.need('DEST_DISK')),
      path: call.need('DEST_PATH'),
      content: call.get('CONTENTS') ?? '',
      mode: octal('MODE'),
      directoryMode: octal('DIRMODE'),
      uid: call.get('UID'),
      gid: call.get('GID'),
    },
  };
}

const quoted = (words: string[]): string =>
  words.map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
const wordsOf = (line: string): string[] => line.split(/[ \n]/).filter(Boolean);

function cexecScript(line: string, interpreter: string[]): string {
  // With no interpreter there is no shell: nothing is quoted, expanded or redirected.
  if (interpreter.length === 0)
    return line
      .split(';')
      .map(wordsOf)
      .filter((words) => words.length > 0)
      .map(quoted)
      .join('\n');
  const isShell = /^\/\S*\/(ba|da|a)?sh( -[a-z]+)? -c$/.test(interpreter.join(' '));
  return isShell ? `#!${interpreter.slice(0, -1).join(' ')}\n${line}` : `exec ${quoted([...interpreter, line])}`;
}

function cexec(call: Call): TinkerbellStep {
  call.need('CMD_LINE');
  const { CMD_LINE: line = '', ...env } = call.action.env;
  call.ignore(...Object.keys(env));
  const device = call.get('BLOCK_DEVICE');
  const isChroot = call.get('CHROOT') !== undefined;
  const place = isChroot ? { chroot: true } : device && { mountAt: '/mountAction' };
  const root = place && call.volume(call.need('BLOCK_DEVICE'));
  return {
    uses: 'run',
    with: { script: cexecScript(line, wordsOf(call.get('DEFAULT_INTERPRETER') ?? '')), ...place, root, env },
  };
}

function kexec(call: Call): TinkerbellStep {
  call.ignore('FS_TYPE');
  const path = (variable: string): string | undefined => call.get(variable) && posix.resolve('/', call.need(variable));
  const root = call.volume(call.need('BLOCK_DEVICE'));
  const cmdline = call
    .get('CMD_LINE')
    ?.trim()
    .replace(/\s*\n\s*/g, ' ');
  return {
    uses: 'kexec',
    with: { root, menu: path('GRUBCFG_PATH'), kernel: path('KERNEL_PATH'), initrd: path('INITRD_PATH'), cmdline },
  };
}

function grub2disk(call: Call): TinkerbellStep {
  call.ignore('FS_TYPE');
  return {
    uses: 'install-grub',
    with: { root: call.volume(call.need('GRUB_DISK')), disks: [call.wholeDisk(call.need('GRUB_INSTALL_PATH'))] },
  };
}

const STOCK: Record<string, (call: Call) => TinkerbellStep | TinkerbellStep[]> = {
  image2disk,
  qemuimg2disk,
  oci2disk,
  archive2disk,
  writefile,
  cexec,
  kexec,
  rootio,
  grub2disk,
  reboot: () => ({ uses: 'reboot', with: {} }),
};

const STOCK_PREFIX =
  /^(|(quay|ghcr)\.io\/tinkerbell[/-]actions\/|public\.ecr\.aws\/[\w-]+\/tinkerbell\/(hub|actions)\/|(127\.0\.0\.1|localhost)\/embedded\/)$/;

/** Whether Tinkerbell's own project publishes the image. */
export const isPublished = (image: string): boolean =>
  image.includes('/') && STOCK_PREFIX.test(image.replace(/[^/]*$/, ''));

/** The native translation of a stock image. An image under any other prefix is a fork, and may behave differently. */
export function stockAction(image: string): ((call: Call) => TinkerbellStep | TinkerbellStep[]) | undefined {
  const [, prefix = '', name = ''] = /^(.*\/)?([^:@]*)/.exec(image) ?? [];
  return STOCK_PREFIX.test(prefix) && Object.hasOwn(STOCK, name) ? STOCK[name] : undefined;
}
