import { LRUCache } from 'lru-cache';

const BURST_SECONDS = 10;

/** A token bucket for each client address. The returned function says whether one more request is allowed. */
export function rateLimiter(perSecond: number, now = (): number => performance.now()): (address: string) => boolean {
  const full = perSecond * BURST_SECONDS;
  const buckets = new LRUCache<string, { left: number; at: number }>({ max: 10_000 });
  return (address) => {
    const at = now();
    const before = buckets.get(address) ?? { left: full, at };
    const left = Math.min(full, before.left + ((at - before.at) * perSecond) / 1000);
    buckets.set(address, { left: left >= 1 ? left - 1 : left, at });
    return left >= 1;
  };
}
