import { z } from 'zod';

/** A Hardware record's `spec.netboot`. */
export const netbootSettings = z.strictObject({});
