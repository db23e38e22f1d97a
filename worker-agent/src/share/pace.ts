import { setTimeout as sleep } from 'node:timers/promises';

const TIMES_PER_PART = 8;
const [MIN_MS, MAX_MS] = [20, 200];

/** Repeats a step several times for each part that arrives, so that it delays a fast link little, and costs a slow one little. */
export class Pace {
  private intervalMs = MAX_MS;
  private lastAt = performance.now();

  notePart(): void {
    const now = performance.now();
    this.intervalMs = (3 * this.intervalMs + now - this.lastAt) / 4;
    this.lastAt = now;
  }

  /** Rejects when the step fails or the signal aborts. */
  async repeat(step: () => Promise<void>, signal: AbortSignal): Promise<never> {
    for (;;) {
      const intervalMs = Math.max(this.intervalMs, performance.now() - this.lastAt);
      await sleep(Math.min(MAX_MS, Math.max(MIN_MS, intervalMs / TIMES_PER_PART)), undefined, { signal });
      await step();
    }
  }
}
