import { z } from 'zod';

export const imagePlace = z.enum(['s3', 'database']);
export type ImagePlace = z.output<typeof imagePlace>;

/** A line of the answer to a move. The last has `moved` or `error`. */
export interface MoveLine {
  /** Counts frames. */
  progress?: { done: number; total: number };
  moved?: { bytes: number };
  error?: string;
}
