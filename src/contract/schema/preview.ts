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

/** One of these is present, by the template's first-boot format. */
const firstBoot = z.object({
  cloudInit: z.object({ userData: z.string(), metaData: z.string(), networkConfig: z.string() }).optional(),
  ignition: z
    .object({
      config: z.string(),
      flatcar: z.string().describe("What Flatcar gets: Ingot's config with `config` in it, here without the report."),
      fedoraCoreos: z.string().describe('The same for Fedora CoreOS.'),
    })
    .optional(),
  talos: z
    .object({
      config: z.string().describe('Always masked.'),
      interfaces: z.string().describe('What Ingot adds as `machine.network.interfaces`.'),
      platform: z.string().describe('The host name and name servers, for the META partition.'),
    })
    .optional(),
});
export type FirstBootPreview = z.output<typeof firstBoot>;

/** The texts for the first boot, with the user's own first, under names such as `user-data`. */
export function firstBootTexts({ cloudInit, ignition, talos }: FirstBootPreview): [name: string, text: string][] {
  return Object.entries({ ...cloudInit, ...ignition, ...talos }).map(([key, text]) => [
    key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`),
    text,
  ]);
}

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
  // The files of the workflow's `hardware`.
  ...firstBoot.shape,
  workers: z
    .record(z.string(), z.object({ hardware: z.string(), ...firstBoot.shape }))
    .describe('The files of its other workers.'),
  writes: z
    .array(z.object({ hardware: z.string(), disks: z.array(z.string()) }))
    .describe("The disks that it may write, in words, by each machine's last inventory."),
  warnings: z.array(problemSchema),
});
export type Preview = z.output<typeof previewSchema>;
