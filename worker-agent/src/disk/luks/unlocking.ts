// Makes an installed system unlock its encrypted volumes by itself, and checks that it can.

import { existsSync } from 'node:fs';
import { mkdir, rm, symlink } from 'node:fs/promises';
import { type ActionContext, PermanentError } from '../../context.ts';
import { ExitError } from '../../system/program.ts';
import { attribute, entries } from '../../system/sysfs.ts';
import { initrdOf, newestKernel } from '../boot/kernel.ts';
import { hasProgram, tryInChroot, withChroot } from '../files/chroot.ts';
import type { MountTree } from '../files/mount.ts';
import { writeInRoot } from '../files/write.ts';
import { WITHOUT_UDEV } from '../stack.ts';
import type { Volume } from '../volume.ts';
import { luksBeneath, type OpenLuks } from './layers.ts';

const DEBIAN_PACKAGES = 'dracut, cryptsetup-bin, systemd-cryptsetup and tpm2-tools';

/** Only a host-only initramfs gets crypttab, and the arrays and groups beneath the root. Kernel updates read this too. */
const DRACUT_SETTINGS = `# Written by Ingot: the initramfs unlocks the root with the TPM.
hostonly="yes"
hostonly_cmdline="yes"
add_dracutmodules+=" crypt tpm2-tss "
`;

const NEEDED_IN_INITRAMFS = ['etc/crypttab', 'systemd-cryptsetup', 'libtss2-esys'];

const refusal = (problem: string): Error =>
  new PermanentError(
    `the installed system would ask for a passphrase at boot: ${problem}. Its archive needs systemd 254 or later, ` +
      `and on Debian the packages ${DEBIAN_PACKAGES}`,
  );

function formatCrypttab(all: OpenLuks[], ofRoot: OpenLuks[]): string {
  const lines = all.map(({ name, uuid }) => {
    const early = ofRoot.some((each) => each.uuid === uuid) ? ',x-initrd.attach' : '';
    return `${name} UUID=${uuid} none luks,tpm2-device=auto${early}\n`;
  });
  return lines.join('');
}

async function assertHasPrograms(tree: MountTree, isForRoot: boolean): Promise<void> {
  // Beside dracut too, it would make the initramfs of the next kernel.
  const hook = await tree.resolve('/etc/kernel/postinst.d/initramfs-tools');
  if (isForRoot && existsSync(hook) && (await hasProgram(tree, 'mkinitramfs')))
    throw refusal('it has initramfs-tools, which cannot use a TPM');
  for (const program of isForRoot ? ['dracut', 'cryptsetup', 'tpm2'] : ['cryptsetup'])
    if (!(await hasProgram(tree, program))) throw refusal(`it has no program ${program}`);
  if (!existsSync(await tree.resolve('/lib/systemd/systemd-cryptsetup'))) throw refusal('it has no systemd-cryptsetup');
}

/** By the system's own libraries, because an older systemd cannot unseal what a newer one has sealed. */
async function assertCanUnlock(tree: MountTree, { name, device }: OpenLuks, signal: AbortSignal): Promise<void> {
  const command = ['cryptsetup', 'open', '--test-passphrase', '--token-only', device];
  const { exitCode, stderr } = await tryInChroot(tree, command, { signal, env: WITHOUT_UDEV });
  const detail = stderr.split('\n').at(-1) || `exit code ${exitCode}`;
  if (exitCode !== 0) throw refusal(`its cryptsetup cannot unlock ${name} by the TPM (${detail})`);
}

/** udev would make /dev/block, through which dracut finds what lies beneath the root. */
async function linkByNumber(): Promise<void> {
  await rm('/dev/block', { recursive: true, force: true });
  await mkdir('/dev/block');
  for (const name of await entries('/sys/class/block')) {
    // The paths of an NVMe namespace are listed, and have no number.
    const number = await attribute(`/sys/class/block/${name}/dev`);
    if (number) await symlink(`/dev/${name}`, `/dev/block/${number}`);
  }
}

async function rebuildInitramfs(tree: MountTree, { signal, log, write }: ActionContext): Promise<void> {
  await writeInRoot(tree.root, { path: '/etc/dracut.conf.d/ingot.conf', content: DRACUT_SETTINGS, mode: 0o644 });
  await linkByNumber();
  const command = ['dracut', '--force', '--regenerate-all'];
  log(command.join(' '));
  const { exitCode, stderr } = await tryInChroot(tree, command, { signal, env: WITHOUT_UDEV, onOutput: write });
  if (exitCode !== 0) throw new ExitError(`dracut failed: ${stderr.split('\n').at(-1)}`, exitCode);

  const kernel = await newestKernel(tree.root);
  const initrd = kernel && (await initrdOf(tree.root, kernel));
  if (!initrd) throw new PermanentError('the installed system has no kernel with an initramfs in /boot');
  const { stdout } = await tryInChroot(tree, ['lsinitrd', initrd], { signal });
  const lacking = NEEDED_IN_INITRAMFS.find((name) => !stdout.includes(name));
  if (lacking) throw refusal(`dracut has left ${lacking} out of ${initrd}`);
}

/** Does nothing unless one of the system's `volumes` is encrypted. Its fstab must be written first. */
export async function setUpUnlocking(root: Volume, volumes: Volume[], context: ActionContext): Promise<void> {
  const found = (await Promise.all(volumes.map(luksBeneath))).flat();
  const all = [...new Map(found.map((each) => [each.uuid, each])).values()];
  if (all.length === 0) return;
  const ofRoot = await luksBeneath(root);
  await withChroot(root, context, async (tree) => {
    await assertHasPrograms(tree, ofRoot.length > 0);
    for (const each of all) await assertCanUnlock(tree, each, context.signal);
    const content = formatCrypttab(all, ofRoot);
    await writeInRoot(tree.root, { path: '/etc/crypttab', content, mode: 0o644 });
    context.log(`/etc/crypttab:\n${content.trimEnd()}`);
    if (ofRoot.length > 0) await rebuildInitramfs(tree, context);
  });
}
