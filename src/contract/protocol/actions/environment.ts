import { z } from 'zod';
import { text } from '../scalars.ts';

/** The kernel ends arguments and variables at a NUL. */
export const argument = text(z.string().refine((value) => !value.includes('\0'), 'must not contain a NUL character'));

export const environment = z
  .record(z.string().regex(/^[^=\s\p{Cc}]+$/u, 'must be a variable name'), argument)
  .optional()
  .describe('Environment variables.');
