import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from '../../../worker-agent/os/cache.ts';
import { run } from '../../../worker-agent/os/command.ts';

export type Accelerator = 'kvm' | 'tcg';

export const acceleratorArguments: Record<Accelerator, string[]> = {
  kvm: ['-accel', 'kvm', '-cpu', 'host', '-smp', '2'],
  // The plainest model is the fastest: emulated vector instructions and Meltdown defences only slow the guest.
  tcg: ['-accel', 'tcg', '-cpu', 'qemu64', '-smp', '1'],
};

/** With no disk, a kernel that has run all its start-up code panics for want of a root filesystem. */
async function bootsUnderKvm(kernel: string): Promise<boolean> {
  const qemu = ['qemu-system-x86_64', '-machine', 'q35', '-m', '512', ...acceleratorArguments.kvm, '-nodefaults'];
  const guest = ['-kernel', kernel, '-append', 'console=ttyS0 quiet panic=-1', '-no-reboot'];
  const output = await run('timeout', [
    '-s',
    'KILL',
    '8',
    ...qemu,
    ...guest,
    '-display',
    'none',
    '-serial',
    'stdio',
  ]).catch(() => '');
  return output.includes('Unable to mount root fs');
}

/**
 * KVM where it can run this kernel at speed. That /dev/kvm opens proves too little: under some nested hypervisors
 * it runs only specially built guests, or crawls. The answer is kept until the host restarts.
 */
export async function chooseAccelerator(kernel: string): Promise<Accelerator> {
  const chosen = process.env.INGOT_LAB_ACCELERATOR;
  if (chosen === 'kvm' || chosen === 'tcg') return chosen;
  if (!existsSync('/dev/kvm')) return 'tcg';
  const directory = await cached({ name: 'accelerator', inputs: ['/proc/sys/kernel/random/boot_id'] }, async (output) =>
    writeFile(join(output, 'name'), (await bootsUnderKvm(kernel)) ? 'kvm' : 'tcg'),
  );
  return (await readFile(join(directory, 'name'), 'utf8')) === 'kvm' ? 'kvm' : 'tcg';
}
