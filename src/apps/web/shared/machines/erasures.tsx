import type { VNode } from 'preact';
import type { Preview } from '../../../../contract/schema/preview.ts';
import { fleet } from '../../state/live.ts';
import { Check } from '../../ui/fields.tsx';
import { Notice } from '../../ui/problems.tsx';

export interface Erasure {
  hardware: string;
  disks: string[];
  /** What is on the disks now. */
  contents?: string;
}

/** Adds what is on each machine now. */
export function withContents(writes: Preview['writes']): Erasure[] {
  const machines = new Map(fleet.value?.map((machine) => [machine.name, machine]));
  return writes.map(({ hardware, disks }) => {
    const { installed, adopted, claim } = machines.get(hardware) ?? {};
    const system = installed ? `Installed with ${installed}` : adopted ? 'Adopted with its own system' : undefined;
    return { hardware, disks, contents: claim ? `In use by the claim ${claim}` : system };
  });
}

const WARNINGS = {
  write: 'Data on these disks will be overwritten.',
  full: 'Full erase: nothing on these disks stays readable. It can take hours.',
  quick: 'Quick wipe: these disks lose their partition tables and signatures, but the data stays readable.',
};

export function QuickCheck({ quick, set }: { quick: boolean; set(quick: boolean): void }): VNode {
  return (
    <Check checked={quick} set={set}>
      Quick wipe only. It takes seconds, and the machine's next user can read its data.
    </Check>
  );
}

/** Names every machine and disk, however many there are. */
export function Erasures({ of, mode = 'write' }: { of: Erasure[]; mode?: keyof typeof WARNINGS }): VNode | null {
  if (of.length === 0) return null;
  return (
    <>
      <Notice tone="bad">{WARNINGS[mode]} This cannot be undone.</Notice>
      <dl class="erasures">
        {of.map(({ hardware, disks, contents }) => (
          <div key={hardware}>
            <dt>{hardware}</dt>
            <dd>
              {disks.map((disk) => (
                <div key={disk}>{disk}</div>
              ))}
              {contents && <strong class="wrong">{contents}</strong>}
            </dd>
          </div>
        ))}
      </dl>
    </>
  );
}
