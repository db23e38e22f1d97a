import { z } from 'zod';
import { flag, integer, text } from '../protocol/scalars.ts';

// iPXE expands ${...}, splits at spaces, and reads #, &&, ||, ; and a last backslash as its own syntax.
const kernelArgument = text(
  z
    .string()
    .max(256, 'must be at most 256 characters')
    .regex(/^\w[\w.-]*(=[\w.,:;/@%+=!*?~^()[\]-]*)?$/, 'must be NAME or NAME=VALUE, with no space, quote, $, #, & or |')
    .refine((argument) => !/^(ingot\.|initrd=)/.test(argument), 'is set by Ingot itself'),
);

const scriptUrl = text(
  z
    .string()
    .max(1024, 'must be at most 1024 characters')
    .regex(/^(https?|tftp):\/\/[\w.,:;/@%+=!*?~&()[\]-]+$/, 'must be an http, https or tftp URL with no space, $ or #'),
);

export function hasIpxeScript(
  settings: { script?: string; scriptUrl?: string; agentScriptUrl?: string } = {},
): boolean {
  return Boolean(settings.script ?? settings.scriptUrl ?? settings.agentScriptUrl);
}

/** A Hardware record's `spec.netboot`. */
export const netbootSettings = z
  .strictObject({
    enabled: flag.optional().describe('With false it still gets an address, and nothing to boot. By default true.'),
    secureBoot: flag
      .optional()
      .describe("UEFI firmware gets Debian's signed shim and GRUB in place of iPXE. By default its Network's."),
    latestShim: flag
      .optional()
      .describe(
        "With secureBoot, Debian's current shim, for firmware that refuses the default one. It makes the firmware " +
          "refuse every GRUB from before 2025, also an installed system's. By default its Network's.",
      ),
    virtualMedia: flag
      .optional()
      .describe('In place of PXE, its Redfish BMC is given an ISO that holds its static address. It needs no DHCP.'),
    kernelArgs: z
      .array(kernelArgument)
      // An x86 kernel reads 2,048 bytes of its command line, and Ingot's own arguments take up to 1,250.
      .refine((all) => all.join(' ').length <= 768, 'must be at most 768 characters in all')
      .optional()
      .describe("Added to the agent's kernel command line. A console= here replaces the default consoles."),
    vlan: integer(1, 4094).optional().describe("The agent's VLAN tag, in place of the Network's."),
    fallThrough: z
      .enum(['sanboot', 'exit', 'no-offer'])
      .optional()
      .describe(
        'How it reaches its disk. sanboot (the default): iPXE starts the disk. exit: iPXE returns to the firmware. ' +
          'no-offer (the default with latestShim): the firmware is given nothing to boot.',
      ),
    script: z
      .string()
      .max(65_536)
      .regex(/^#!ipxe\s/, 'must start with #!ipxe')
      .optional()
      .describe('An iPXE script that runs, in place of its disk, whenever it has no unfinished workflow.'),
    agentScriptUrl: scriptUrl
      .optional()
      .describe("An iPXE script that boots another agent, such as HookOS, in place of Ingot's."),
    scriptUrl: scriptUrl.optional().describe('Like `script`, but iPXE fetches it from here.'),
  })
  .refine(({ script, scriptUrl }) => !(script && scriptUrl), 'takes script or scriptUrl, not both')
  .refine((settings) => !(settings.secureBoot && hasIpxeScript(settings)), {
    path: ['secureBoot'],
    error: 'cannot be used with an iPXE script, because iPXE is not signed',
  });
export type NetbootSettings = z.output<typeof netbootSettings>;
