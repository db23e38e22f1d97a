import { z } from 'zod';
import { problemSchema } from './errors.ts';

const action = z.object({
  name: z.string(),
  uses: z.string(),
  from: z.string().optional().describe('For a Tinkerbell template: the container image that it replaces.'),
  with: z.record(z.string(), z.unknown()),
  timeout: z.string(),
  retries: z.number(),
  repeatable: z.boolean(),
  if: z.union([z.boolean(), z.string()]).optional(),
});

const seed = z.object({ userData: z.string(), metaData: z.string(), networkConfig: z.string() });

/** What a workflow would run. Secrets are masked, and values that wait for an action's outputs are shown unrendered. */
export const previewSchema = z.object({
  template: z.object({ name: z.string(), revision: z.number() }),
  timeout: z.string(),
  tasks: z.array(
    z.object({
      name: z.string(),
      worker: z.string(),
      hardware: z.string(),
      actions: z.array(action.extend({ onFailure: z.array(action).optional() })),
    }),
  ),
  cloudInit: seed.describe("The files of the workflow's `hardware`."),
  workers: z
    .record(z.string(), z.object({ hardware: z.string(), cloudInit: seed }))
    .describe('The files of its other workers.'),
  writes: z
    .array(z.object({ hardware: z.string(), disks: z.array(z.string()) }))
    .describe("The disks that it may write, in words, by each machine's last inventory."),
  warnings: z.array(problemSchema),
});
export type Preview = z.output<typeof previewSchema>;
