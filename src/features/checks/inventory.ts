import { formatBytes } from '../../contract/protocol/scalars.ts';
import { macsOf } from '../../contract/schema/hardware.ts';
import type { CheckResult } from '../../contract/schema/hardware-check.ts';
import { fixedDisks } from '../../contract/schema/inventory.ts';
import type { HardwareRow } from '../hardware/index.ts';

const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;

/** Whether the agent has seen what an install needs: a disk, and each port that the record names. */
export function inventoryResult({ name, spec, status: { inventory } }: HardwareRow): Omit<CheckResult, 'step'> {
  const noDriver = 'If the boot image lacks its driver, add that with: ingot os build --help';
  if (!inventory) return { result: 'failed', summary: 'the agent sent no inventory', next: 'Run: ingot os build' };
  const disks = fixedDisks(inventory);
  if (disks.length === 0)
    return {
      result: 'failed',
      summary: 'the agent found no disk',
      next: `A RAID controller needs a volume. ${noDriver}`,
    };
  const missing = macsOf(spec).filter((mac) => !inventory.nics.some((nic) => nic.mac === mac));
  if (missing.length > 0)
    return {
      result: 'failed',
      summary: 'the agent did not find every port that the record names',
      cause: `no port has the MAC ${missing.join(' or ')}`,
      next: `Compare the record with the ports in: ingot hardware get ${name}. ${noDriver}`,
    };
  const parts = [count(disks.length, 'disk'), count(inventory.nics.length, 'port')];
  return {
    result: 'passed',
    summary: `the agent found ${parts.join(', ')} and ${formatBytes(inventory.memory)} of memory`,
    next: `See that nothing is missing: ingot hardware get ${name}`,
  };
}
