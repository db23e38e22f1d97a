import { Batcher } from '../../platform/system/batcher.ts';

/** Thrown when the queue is full. The client will repeat its request. */
export class Overloaded extends Error {}

const overloaded = new Overloaded('too many requests are waiting');

/**
 * Groups calls into batches and runs one batch at a time, so that a burst needs only a few queries. Nothing is cached:
 * each result is read after its call was made.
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
