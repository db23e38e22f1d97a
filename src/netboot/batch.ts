interface Waiting<In, Out> {
  input: In;
  resolve(output: Out): void;
  reject(error: unknown): void;
}

/** Thrown to callers who find the queue full. Their clients ask again. */
export class Overloaded extends Error {}

const overloaded = new Overloaded('too many requests are waiting');

/**
 * Turns many calls into few. Whatever arrives while one batch runs makes up the next, so a lone call does not wait
 * and a burst costs a handful of queries. Nothing is cached: each answer is read after its question was asked.
 */
export function batched<In, Out>(
  run: (inputs: In[]) => Promise<Out[]>,
  limits: { batch: number; queue: number },
): (input: In) => Promise<Out> {
  const queue: Waiting<In, Out>[] = [];
  let running = false;

  const drain = async (): Promise<void> => {
    while (queue.length > 0) {
      const batch = queue.splice(0, limits.batch);
      try {
        const outputs = await run(batch.map(({ input }) => input));
        for (const [index, { resolve }] of batch.entries()) resolve(outputs[index] as Out);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    running = false;
  };

  return (input) => {
    if (queue.length >= limits.queue) return Promise.reject(overloaded);
    if (!running) setImmediate(drain);
    running = true;
    return new Promise((resolve, reject) => queue.push({ input, resolve, reject }));
  };
}
