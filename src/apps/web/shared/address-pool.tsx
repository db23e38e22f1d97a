import type { VNode } from 'preact';
import type { NetworkStatus } from '../../../contract/schema/network.ts';
import { Meter } from '../ui/status.tsx';

type Pool = NonNullable<NetworkStatus['pool']>;

export const isNearlyFull = ({ free, size }: Pool): boolean => free <= size / 10;

export function PoolUsage({ pool }: { pool: Pool }): VNode {
  return (
    <span class="activity">
      <Meter
        part={pool.used / Math.max(pool.size, 1)}
        tone={isNearlyFull(pool) ? 'bad' : 'settled'}
        label="Addresses in use"
      />
      {pool.used} of {pool.size}
    </span>
  );
}
