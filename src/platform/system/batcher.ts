interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

interface BatcherOptions<Item, Result> {
  /** Returns the items' results, if they have any, in the same order. */
  run(items: Item[]): Promise<Result[]>;
  maxSize: number;
  concurrency: number;
  /** Whether a single item may have caused this error. Each is then tried alone, so that the others can succeed. */
  mayBeOneItem(error: unknown): boolean;
}

/** Collects the items that arrive while earlier batches run, and runs them together. It adds no delay when idle. */
export class Batcher<Item, Result> {
  private readonly queue: Waiting<Item, Result>[] = [];
  private readonly workers = new Set<Promise<void>>();

  constructor(private readonly options: BatcherOptions<Item, Result>) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.queue.push({ item, resolve, reject });
      if (this.workers.size < this.options.concurrency) this.startWorker();
    });
  }

  async idle(): Promise<void> {
    while (this.workers.size > 0) await Promise.all(this.workers);
  }

  private startWorker(): void {
    const worker = (async (): Promise<void> => {
      for (await new Promise(setImmediate); this.queue.length > 0; await new Promise(setImmediate)) {
        await this.runBatch(this.queue.splice(0, this.options.maxSize));
      }
    })().then(() => {
      this.workers.delete(worker);
      if (this.queue.length > 0) this.startWorker();
    });
    this.workers.add(worker);
  }

  private async runBatch(batch: Waiting<Item, Result>[]): Promise<void> {
    try {
      const results = await this.options.run(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
    } catch (error) {
      if (batch.length > 1 && this.options.mayBeOneItem(error)) for (const one of batch) await this.runBatch([one]);
      else for (const { reject } of batch) reject(error);
    }
  }
}
