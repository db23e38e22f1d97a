import type { Notifications } from './notifications.ts';

/** Collects notifications for a reader that takes them at its own pace. It unsubscribes when `signal` aborts. */
export class Inbox {
  private ids = new Set<string>();
  private gap = false;
  private wake: (() => void) | undefined;

  constructor(
    notifications: Notifications | undefined,
    topics: string[],
    private readonly signal: AbortSignal,
    onlyId?: string,
  ) {
    const add = (id: string): void => {
      if (onlyId !== undefined && id !== onlyId) return;
      this.ids.add(id);
      this.wake?.();
    };
    const addGap = (): void => {
      this.gap = true;
      this.wake?.();
    };
    const subscriptions =
      notifications && topics.length > 0 && !signal.aborted
        ? [...topics.map((topic) => notifications.subscribe(topic, add)), notifications.onGap(addGap)]
        : [];
    signal.addEventListener('abort', () => {
      for (const unsubscribe of subscriptions) unsubscribe();
      this.wake?.();
    });
  }

  /** The ids that changed since the last call; none if `timeoutMs` passes first. `gap`: some may have been lost. */
  async take(timeoutMs: number): Promise<{ ids: string[]; gap: boolean }> {
    if (this.ids.size === 0 && !this.gap && !this.signal.aborted) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, Math.max(0, timeoutMs));
      });
      clearTimeout(timer);
    }
    const taken = { ids: [...this.ids], gap: this.gap };
    this.ids = new Set();
    this.gap = false;
    return taken;
  }
}
