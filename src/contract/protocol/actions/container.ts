import { z } from 'zod';
import { downloadFields, isHttpUrl } from '../image.ts';
import { anyText, flag, text } from '../scalars.ts';
import { defineAction } from './definition.ts';
import { argument, environment } from './environment.ts';
import { refuse } from './volume.ts';

interface ImageReference {
  registry?: string;
  repository: string;
  /** A tag or a digest. */
  version: string;
}

/** `[HOST[:PORT]/]PATH[:TAG][@DIGEST]`. A first part is a host if it has a dot or a port, or is localhost. */
export function parseReference(written: string): ImageReference | undefined {
  const [, registry, rest = ''] =
    /^(?:(localhost|[\w-]+[.:][\w.:-]+|\[[\da-f:]+\](?::\d+)?)\/)?(.*)$/i.exec(written) ?? [];
  const [, repository, tag = 'latest', digest] =
    /^([a-z\d][a-z\d._-]*(?:\/[a-z\d][a-z\d._-]*)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[\da-f]{64}))?$/.exec(rest) ?? [];
  if (!repository || (registry && !URL.canParse(`https://${registry}`))) return undefined;
  return { registry, repository, version: digest ?? tag };
}

/** Docker Hub answers at another host than the one in its images' names. */
export const DOCKER_HUB_URL = 'https://registry-1.docker.io';

/** As with Docker, a name with no registry is on Docker Hub. */
export const isDockerHub = (registry = 'docker.io'): boolean => /^((index|registry-1)\.)?docker\.io$/i.test(registry);

/** How an action names an image in a registry, and reaches it. */
export const registryFields = {
  image: anyText.describe(
    'Such as `registry.example/tools/flash:1.2`, or with `@sha256:HEX`. With no host, it is on Docker Hub.',
  ),
  username: anyText.optional(),
  password: anyText.optional().describe('Pass it as a secret parameter.'),
  mirror: anyText
    .refine((value) => value === '' || isHttpUrl(value), 'must be a URL such as https://mirror.example/prefix')
    .optional()
    .describe("The URL of a registry to ask in place of the image's own. The credentials go to it."),
  plainHttp: flag.optional().describe("Reach the image's registry without TLS."),
  ...downloadFields,
};
export type RegistryImage = z.output<z.ZodObject<typeof registryFields>>;

/** In `harbor/tools/flash`, the first part is an account on Docker Hub, which must not get the password of a host. */
export const LOGIN_NEEDS_HOST =
  'must start with the registry that the login is for, such as docker.io/ or registry.example/. Give a host with no dot its port';

export function checkRegistryImage(
  { image, username, password, mirror }: RegistryImage,
  context: z.RefinementCtx,
): void {
  const reference = parseReference(image);
  if (!reference) refuse(context, ['image'], 'must be an image reference such as registry.example/tools/flash:1.2');
  else if (password && !mirror && !reference.registry) refuse(context, ['image'], LOGIN_NEEDS_HOST);
  if (!username !== !password) refuse(context, [username ? 'password' : 'username'], 'is missing');
}

export const container = defineAction({
  name: 'container',
  description:
    "Pulls an OCI or Docker image into the agent's memory and runs it on the machine's network. In the boot image " +
    'it is privileged and sees every device. It gets the same `$INGOT_*` variables as `run`.',
  input: z
    .strictObject({
      ...registryFields,
      command: z.array(argument).optional().describe("Replaces the image's CMD."),
      entrypoint: z.array(argument).optional().describe("Replaces the image's ENTRYPOINT, and drops its CMD."),
      env: environment,
      volumes: z
        .array(
          text(z.string().regex(/^\/[^:\0]*:\/[^:\0]*(:r[ow])?$/, 'must be /SOURCE:/TARGET or /SOURCE:/TARGET:ro')),
        )
        .default([])
        .describe('`/SOURCE:/TARGET[:ro]`. A source that does not exist is made as a directory.'),
      pid: z.literal('host').optional().describe("Share the machine's process namespace."),
      installs: flag.optional().describe('It puts an operating system on the machine, which then counts as installed.'),
    })
    .superRefine(checkRegistryImage),
  examples: [
    { image: 'registry.example/tools/flash:1.2', command: ['--all'], volumes: ['/lib/firmware:/firmware:ro'] },
  ],
  defaultTimeout: '1h',
  repeatable: false,
  writesDisk: true,
  mayAddDrivers: () => true,
  effect: ({ installs }) => (installs ? 'installs' : undefined),
});
