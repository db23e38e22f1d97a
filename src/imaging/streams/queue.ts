/** An unbounded queue with one producer and one consumer. */
export class Queue<T> {
  private readonly items: T[] = [];
  private ended = false;
  private wake = (): void => {};

  constructor(private readonly signal: AbortSignal) {}

  put(item: T): void {
    this.items.push(item);
    this.wake();
  }

  end(): void {
    this.ended = true;
    this.wake();
  }

  /** Waits for an item. Returns undefined once the queue has ended and is empty. */
  async take(): Promise<T | undefined> {
    if (this.items.length === 0 && !this.ended && !this.signal.aborted) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        this.signal.addEventListener('abort', this.wake);
      });
      this.signal.removeEventListener('abort', this.wake);
    }
    this.signal.throwIfAborted();
    return this.items.shift();
  }
}
