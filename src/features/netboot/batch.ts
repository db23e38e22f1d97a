import { Batcher } from '../../platform/system/batcher.ts';

/** Thrown to callers who find the queue full. Their clients ask again. */
export class Overloaded extends Error {}

const overloaded = new Overloaded('too many requests are waiting');

/**
 * Turns many calls into few, one batch at a time, so that a burst costs a handful of queries.
 * Nothing is cached: each answer is read after its question was asked.
 */
export function batched<In, Out>(
  run: (inputs: In[]) => Promise<Out[]>,
  limits: { batch: number; queue: number },
): (input: In) => Promise<Out> {
  let queued = 0;
  const batcher = new Batcher<In, Out>({
    run(inputs) {
      queued -= inputs.length;
      return run(inputs);
    },
    maxSize: limits.batch,
    concurrency: 1,
    mayBeOneItem: () => false,
  });
  return (input) => {
    if (queued >= limits.queue) return Promise.reject(overloaded);
    queued++;
    return batcher.add(input);
  };
}
