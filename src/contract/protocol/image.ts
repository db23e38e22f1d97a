import { z } from 'zod';
import { anyText, flag, text } from './scalars.ts';

export function isHttpUrl(written: string): boolean {
  return /^https?:\/\/\S+$/i.test(written) && URL.canParse(written);
}

/** Whether the URL means "this machine" to whoever opens it. The URL parser has normalised `127.1` and the like. */
export function isLoopbackUrl({ hostname }: Pick<URL, 'hostname'>): boolean {
  return /^(127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f..:.*\]|(.*\.)?localhost\.?)$/.test(hostname);
}

/** A URL that is safe to log: it has no password and no query, which may hold a signature. */
export function displayUrl(url: URL | string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

export interface Checksum {
  algorithm: 'sha256' | 'sha512';
  hex: string;
}

/** `sha256:HEX`, `sha512:HEX`, or bare digits, whose count tells the algorithm. */
export function parseChecksum(written: string): Checksum | undefined {
  const match = /^(?:(?:sha256:)?([\da-f]{64})|(?:sha512:)?([\da-f]{128}))$/.exec(written.trim().toLowerCase());
  if (match?.[1]) return { algorithm: 'sha256', hex: match[1] };
  return match?.[2] ? { algorithm: 'sha512', hex: match[2] } : undefined;
}

export const checksum = text(
  z
    .string()
    .refine(
      (value) => value === '' || isHttpUrl(value) || parseChecksum(value) !== undefined,
      'must be sha256: and 64 hex digits, sha512: and 128, or the URL of a checksum list',
    ),
).describe(
  '`sha256:HEX` or `sha512:HEX` of the file as it is downloaded, or the URL of a list such as SHA256SUMS. Empty means none.',
);

/** How to reach a web server. Empty means unset, so that a template can pass an optional parameter through. */
export const downloadFields = {
  proxy: anyText
    .refine((value) => value === '' || isHttpUrl(value), 'must be a URL such as http://proxy.example:3128')
    .optional()
    .describe('The URL of an HTTP proxy. By default `http_proxy`, `https_proxy` and `no_proxy` apply.'),
  ca: anyText
    .refine((value) => value === '' || value.includes('-----BEGIN CERTIFICATE-----'), 'must be PEM certificates')
    .optional()
    .describe('PEM certificates to trust besides the public authorities.'),
};

/** `false` is dropped, so that a boot image from before this input still runs the stock templates. */
export const skipCheck = flag
  .transform((skips) => skips || undefined)
  .optional()
  .describe('Installs the image even if it seems unable to start on this machine, or to reach its disk or network.');

export const digest = z.string().regex(/^sha256:[\da-f]{64}$/, 'must be sha256: and 64 hex digits');

/** What a library image is. A kernel and an initrd are kept byte for byte, and a disk is decoded. */
export const imageType = z.enum(['disk', 'kernel', 'initrd']);
export type ImageType = z.output<typeof imageType>;

/** The content of a library image. What no chunk covers is zeros. */
export const imageIndex = z.object({
  version: z.literal(1),
  /** The size of the disk. */
  size: z.int(),
  /** The digest of the file that the image was made from. */
  digest,
  /** The digest of its `ImageFacts`. */
  facts: digest.optional(),
  /** Each is one zstd frame. The first holds the disk's first MiB. */
  chunks: z.array(
    z.object({
      digest,
      length: z.int(),
      /** Where its content goes, as offsets and lengths. */
      extents: z.array(z.tuple([z.int(), z.int()])),
    }),
  ),
});
export type ImageIndex = z.output<typeof imageIndex>;
export type Chunk = ImageIndex['chunks'][number];

/** A path on the server's boot port, where indexes and chunks are served by their digest, over TLS. */
export const BLOB_PATH = '/images/blobs/';
