import { existsSync, readFileSync } from 'node:fs';
import { IngotError } from '../../contract/schema/errors.ts';

export type Accelerator = 'kvm' | 'tcg';

/**
 * KVM only where the CPU shows hardware virtualization (`vmx` or `svm`). Some hypervisors give their guests a /dev/kvm
 * without that. It runs only special kernels, or runs very slowly, so the lab never opens it.
 */
export function chooseAccelerator({
  cpuinfo = readFileSync('/proc/cpuinfo', 'utf8'),
  hasKvmDevice = existsSync('/dev/kvm'),
  requested = process.env.INGOT_LAB_ACCELERATOR,
} = {}): Accelerator {
  const canUseKvm = hasKvmDevice && /^flags\s*:.*\b(vmx|svm)\b/m.test(cpuinfo);
  if (requested === 'kvm' && !canUseKvm) {
    const needs = 'needs /dev/kvm and a CPU that shows vmx or svm in /proc/cpuinfo';
    throw new IngotError('unavailable', `INGOT_LAB_ACCELERATOR=kvm ${needs}. Unset it to use software emulation`);
  }
  return canUseKvm && requested !== 'tcg' ? 'kvm' : 'tcg';
}
