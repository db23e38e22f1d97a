import { expect, test } from 'vitest';
import { chooseAccelerator } from '../../../src/apps/lab/accelerator.ts';

const choose = (flags: string, hasKvmDevice: boolean, requested = '') =>
  chooseAccelerator({
    cpuinfo: `model name\t: An svm CPU\nflags\t\t: fpu ${flags}\nbugs\t\t:\n`,
    hasKvmDevice,
    requested,
  });

test.each([
  ['vmx est', true, 'kvm'],
  ['svm', true, 'kvm'],
  ['vmx', false, 'tcg'],
  ['hypervisor', true, 'tcg'],
  ['svm_lock vme', true, 'tcg'],
])('with the CPU flags "%s" and /dev/kvm %s, the lab uses %s', (flags, hasKvmDevice, expected) => {
  expect(choose(flags, hasKvmDevice)).toBe(expected);
});

test('the user can turn KVM off, but cannot force it on a CPU without vmx or svm', () => {
  expect(choose('vmx', true, 'tcg')).toBe('tcg');
  expect(choose('vmx', true, 'kvm')).toBe('kvm');
  expect(() => choose('hypervisor', true, 'kvm')).toThrow(/vmx or svm.*Unset it/);
});
