import { mkdir, rm } from 'node:fs/promises';
import { z } from 'zod';
import { parseChecksum } from '../../../src/contract/protocol/image.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { Digests } from '../../../src/imaging/checksum.ts';
import { unpacked } from '../../../src/imaging/compression/decompress.ts';
import { download, downloadBytes } from '../../../src/imaging/http/download.ts';
import type { ActionContext } from '../context.ts';
import { extractTar } from '../disk/files/extract.ts';
import { applyLayer } from './layers.ts';
import { fetchManifest } from './manifests.ts';
import { parseDocument, type Repository } from './registry.ts';

const MAX_DOCUMENT_BYTES = 4 * MiB;
const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;

const descriptor = z.object({
  digest: z.string().regex(/^(sha256:[\da-f]{64}|sha512:[\da-f]{128})$/),
  size: z.number(),
  mediaType: z.string().optional(),
  platform: z.object({ os: z.string(), architecture: z.string() }).optional(),
});
const manifest = z.object({ config: descriptor, layers: z.array(descriptor) });
const manifestOrIndex = z.union([manifest, z.object({ manifests: z.array(descriptor) })]);
const words = z.array(z.string()).nullish();
const runSettings = z.object({
  Env: words,
  Entrypoint: words,
  Cmd: words,
  WorkingDir: z.string().nullish(),
  User: z.string().nullish(),
});
const configuration = z.object({ architecture: z.string().optional(), config: runSettings.nullish() });

export type RunSettings = z.output<typeof runSettings>;

interface PulledImage {
  /** Of the manifest or index that the reference named. */
  digest: string;
  settings: RunSettings;
}

/** Fetches a manifest or a configuration, and checks it if `version` is a digest. */
async function getDocument<T>(
  repository: Repository,
  kind: 'manifests' | 'blobs',
  version: string,
  schema: z.ZodType<T>,
): Promise<{ document: T; digest: string }> {
  const body = await (kind === 'manifests'
    ? fetchManifest(repository, version, MAX_DOCUMENT_BYTES)
    : repository.get(`blobs/${version}`, '*/*', (url, http) => downloadBytes(url, http, MAX_DOCUMENT_BYTES)));
  const what = `the image's ${kind === 'manifests' ? 'manifest' : 'configuration'}`;
  const digests = new Digests(version.includes(':') ? parseChecksum(version) : undefined);
  digests.update(body);
  return { digest: digests.verify(what), document: parseDocument(schema, body, what) };
}

/** The manifest for this machine's architecture, and the digest of the manifest or index that the reference names. */
async function getManifest(repository: Repository): Promise<z.output<typeof manifest> & { digest: string }> {
  const { document, digest } = await getDocument(repository, 'manifests', repository.version, manifestOrIndex);
  if ('layers' in document) return { ...document, digest };
  const platforms = document.manifests.map(({ platform }) => `${platform?.os}/${platform?.architecture}`);
  const ours = document.manifests[platforms.indexOf(`linux/${ARCHITECTURE}`)];
  if (!ours) throw new Error(`the image is not built for linux/${ARCHITECTURE}, only for ${platforms.join(', ')}`);
  return { ...(await getDocument(repository, 'manifests', ours.digest, manifest)).document, digest };
}

/** The digest of an artifact's content: its only layer, or the only one of the type that ORAS gives a plain file. */
export async function artifactLayer(repository: Repository): Promise<string> {
  const { layers } = await getManifest(repository);
  const [layer, ...others] =
    layers.length > 1
      ? layers.filter(({ mediaType }) => mediaType === 'application/vnd.oci.image.layer.v1.tar')
      : layers;
  if (!layer || others.length > 0)
    throw new Error(`the artifact has ${layers.length} layers. Push the disk image alone`);
  return layer.digest;
}

/** Builds the image's filesystem in `<bundle>/rootfs`. Each layer is deleted once applied, because all is in RAM. */
export async function pullImage(
  repository: Repository,
  bundle: string,
  { signal, progress }: ActionContext,
): Promise<PulledImage> {
  const { config, layers, digest } = await getManifest(repository);
  const { document } = await getDocument(repository, 'blobs', config.digest, configuration);
  if (document.architecture && document.architecture !== ARCHITECTURE) {
    throw new Error(`the image is built for ${document.architecture}, and this machine is ${ARCHITECTURE}`);
  }

  const total = layers.reduce((sum, { size }) => sum + size, 0);
  let received = 0;
  async function* blob(digest: string): AsyncGenerator<Buffer> {
    const digests = new Digests(parseChecksum(digest));
    const { body } = await repository.get(`blobs/${digest}`, '*/*', download);
    yield* digests.read(body, (bytes) => progress(received + bytes, total));
    received += digests.bytes;
    digests.verify('a layer of the image');
  }
  await mkdir(`${bundle}/rootfs`);
  for (const layer of layers) {
    await mkdir(`${bundle}/layer`);
    await extractTar(unpacked(blob(layer.digest), signal), `${bundle}/layer`, signal);
    await applyLayer(`${bundle}/layer`, `${bundle}/rootfs`);
    await rm(`${bundle}/layer`, { recursive: true });
  }
  return { digest, settings: document.config ?? {} };
}
