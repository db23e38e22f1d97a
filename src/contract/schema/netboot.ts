import { z } from 'zod';
import { flag, integer, text } from '../protocol/scalars.ts';
import { macAddress, normalizeIp } from './addresses.ts';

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

export const isUrl = (name: string): boolean => /^[a-z]+:\/\//i.test(name);

const isHostName = (name: string): boolean => /^([a-z\d]([\w-]*[a-z\d])?\.)*[a-z]([\w-]*[a-z\d])?\.?$/i.test(name);

// The limits are those of the `file` and `sname` fields, less their NUL (RFC 2131 2). The name ends up in boot loaders'
// scripts and in DHCP servers' configuration files, where a comma, or a colon as in `tag:`, is syntax.
const ownBootFile = z
  .strictObject({
    name: text(
      z
        .string()
        .max(127, 'must be at most 127 characters, which is all that DHCP has room for')
        .regex(/^[\w.:/\\@%+=*?~&[\]-]+$/, 'must be a path or a URL in ASCII, with no space, quote, comma, $, # or ;')
        .refine(
          (name) => !/^[^/]*:/.test(name) || (/^(https?|t?ftp):\/\/[^/\\]/.test(name) && URL.canParse(name)),
          'must be a path, or an http, https, ftp or tftp URL',
        ),
    ).describe("The file's path on `server`, or a URL."),
    server: text(
      z
        .string()
        .max(63, 'must be at most 63 characters')
        .refine((server) => normalizeIp(server) || isHostName(server), 'must be an IP address or a host name'),
    )
      .optional()
      .describe('Its TFTP server. PXE firmware and U-Boot need an address, not a name. A URL needs no server.'),
    mac: macAddress.optional().describe('The port that gets it. By default every port that has no other file.'),
  })
  .refine(({ name, server }) => server || isUrl(name), {
    path: ['server'],
    error: 'is required unless the name is a URL, because Ingot serves no files of yours',
  });
export type OwnBootFile = z.output<typeof ownBootFile>;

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
    bootFiles: z
      .array(ownBootFile)
      .min(1, 'must not be empty')
      .max(256)
      .refine((files) => new Set(files.map(({ mac }) => mac)).size === files.length, 'has two files for one port')
      .optional()
      .describe(
        "What DHCP offers in place of Ingot's loader, for a switch or a board that cannot run iPXE. If every port has " +
          'one, the machine takes no workflow. A machine that is protected, held, installed or in the pool is not offered it.',
      ),
    bootFilesStartAgent: flag
      .optional()
      .describe('With true, `bootFiles` lead to the agent. They are offered when it is needed, and workflows can run.'),
  })
  .refine(({ script, scriptUrl }) => !(script && scriptUrl), 'takes script or scriptUrl, not both')
  .refine((settings) => !(settings.secureBoot && hasIpxeScript(settings)), {
    path: ['secureBoot'],
    error: 'cannot be used with an iPXE script, because iPXE is not signed',
  });
export type NetbootSettings = z.output<typeof netbootSettings>;
