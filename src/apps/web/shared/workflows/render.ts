import type { Preview } from '../../../../contract/schema/preview.ts';
import type { RenderRequest } from '../../../../contract/schema/workflow.ts';
import { hasCode, isUnreachable, pathOf, request } from '../../state/api.ts';

const MAX_PARALLEL_REQUESTS = 3;

/** A few at a time, with the results in the order of `items`. */
export async function fewAtOnce<Item, Result>(items: Item[], send: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const waiting = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of waiting) results[index] = await send(item);
  };
  await Promise.all(Array.from({ length: MAX_PARALLEL_REQUESTS }, work));
  return results;
}

/** The disks that a stored template would write. If it does not render now, none of `machines`' is ruled out. */
export function writesOf(
  template: string,
  body: RenderRequest,
  machines: string[],
  signal: AbortSignal,
): Promise<Preview['writes']> {
  return request<Preview>('POST', pathOf('templates', template, 'render'), { body, signal }).then(
    ({ writes }) => writes,
    (error: unknown) => {
      if (isUnreachable(error) || hasCode(error, 'unauthenticated')) throw error;
      return machines.map((hardware) => ({ hardware, disks: ['any of its disks'] }));
    },
  );
}
