interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export interface BatcherOptions<Item, Result> {
  /** Gives the items' results in their order, if they have any. */
  run(items: Item[]): Promise<Result[]>;
  maxSize: number;
  concurrency: number;
  /** Whether a failure may be one item's fault. The items are then tried alone, so that it fails no other. */
  mayBeOneItem(error: unknown): boolean;
}

/** Handles together what arrives while earlier work is under way. A lone item waits for nothing. */
export class Batcher<Item, Result> {
  private readonly queue: Waiting<Item, Result>[] = [];
  private readonly lanes = new Set<Promise<void>>();

  constructor(private readonly options: BatcherOptions<Item, Result>) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.queue.push({ item, resolve, reject });
      if (this.lanes.size < this.options.concurrency) this.openLane();
    });
  }

  async idle(): Promise<void> {
    while (this.lanes.size > 0) await Promise.all(this.lanes);
  }

  private openLane(): void {
    const lane = (async (): Promise<void> => {
      for (await new Promise(setImmediate); this.queue.length > 0; await new Promise(setImmediate)) {
        await this.settle(this.queue.splice(0, this.options.maxSize));
      }
    })().then(() => {
      this.lanes.delete(lane);
      if (this.queue.length > 0) this.openLane();
    });
    this.lanes.add(lane);
  }

  private async settle(batch: Waiting<Item, Result>[]): Promise<void> {
    try {
      const results = await this.options.run(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
    } catch (error) {
      if (batch.length > 1 && this.options.mayBeOneItem(error)) for (const one of batch) await this.settle([one]);
      else for (const { reject } of batch) reject(error);
    }
  }
}
