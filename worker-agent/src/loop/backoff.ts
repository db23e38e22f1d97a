const FIRST_RETRY_MS = 200;
const MAX_RETRY_MS = 5000;
/** Agents that run an action come back in this share of the time, ahead of most idle ones. */
const BUSY_SHARE = 1 / 4;

interface Outage {
  /** The tries that have failed since the last stream ended. */
  failures: number;
  /** The time over which the server asked its agents to spread. */
  reconnectMs: number;
  isBusy: boolean;
}

/** The delay before the next try to connect. */
export function retryDelay({ failures, reconnectMs, isBusy }: Outage, random = Math.random()): number {
  const backoff = Math.min(FIRST_RETRY_MS * 2 ** failures, MAX_RETRY_MS);
  const spread = isBusy ? reconnectMs * BUSY_SHARE : reconnectMs;
  // The first delay spreads the agents out. Later delays vary little, which keeps the rate of reconnects even.
  return Math.max(backoff, spread) * (failures === 0 ? random : 0.75 + random / 4);
}
