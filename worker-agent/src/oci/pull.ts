import { mkdir, rm } from 'node:fs/promises';
import { z } from 'zod';
import { parseChecksum } from '../../../src/contract/protocol/image.ts';
import { Digests } from '../../../src/imaging/checksum.ts';
import { unpacked } from '../../../src/imaging/decompress.ts';
import { download, downloadBytes } from '../../../src/imaging/http/download.ts';
import { extractTar } from '../disk/files/extract.ts';
import { applyLayer } from './layers.ts';
import { parseDocument, type Repository } from './registry.ts';

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');
const MAX_DOCUMENT_BYTES = 4 * 1024 * 1024;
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

export interface PulledImage {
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
  const accept = kind === 'manifests' ? MANIFEST_TYPES : '*/*';
  const body = await repository.get(`${kind}/${version}`, accept, (url, http) =>
    downloadBytes(url, http, MAX_DOCUMENT_BYTES),
  );
  const what = `the image's ${kind === 'manifests' ? 'manifest' : 'configuration'}`;
  const digests = new Digests(version.includes(':') ? parseChecksum(version) : undefined);
  digests.update(body);
  return { digest: digests.verify(what), document: parseDocument(schema, body, what) };
}

async function manifestForThisMachine(
  repository: Repository,
  document: z.output<typeof manifestOrIndex>,
): Promise<z.output<typeof manifest>> {
  if ('layers' in document) return document;
  const platforms = document.manifests.map(({ platform }) => `${platform?.os}/${platform?.architecture}`);
  const ours = document.manifests[platforms.indexOf(`linux/${ARCHITECTURE}`)];
  if (!ours) throw new Error(`the image is not built for linux/${ARCHITECTURE}, only for ${platforms.join(', ')}`);
  return (await getDocument(repository, 'manifests', ours.digest, manifest)).document;
}

/** The digest of an artifact's content: its only layer, or the only one of the type that ORAS gives a plain file. */
export async function artifactLayer(repository: Repository, version: string): Promise<string> {
  const named = await getDocument(repository, 'manifests', version, manifestOrIndex);
  const { layers } = await manifestForThisMachine(repository, named.document);
  const [layer, ...others] =
    layers.length > 1
      ? layers.filter(({ mediaType }) => mediaType === 'application/vnd.oci.image.layer.v1.tar')
      : layers;
  if (!layer || others.length > 0)
    throw new Error(`the artifact has ${layers.length} layers. Push the disk image alone`);
  return layer.digest;
}

/** Builds the image's filesystem in `<bundle>/rootfs`. No layer is kept beside it, since all of this is in RAM. */
export async function pullImage(
  repository: Repository,
  version: string,
  bundle: string,
  { signal, progress }: { signal: AbortSignal; progress(bytes: number, total: number): void },
): Promise<PulledImage> {
  const named = await getDocument(repository, 'manifests', version, manifestOrIndex);
  const { config, layers } = await manifestForThisMachine(repository, named.document);
  const { document } = await getDocument(repository, 'blobs', config.digest, configuration);
  if (document.architecture && document.architecture !== ARCHITECTURE) {
    throw new Error(`the image is built for ${document.architecture}, and this machine is ${ARCHITECTURE}`);
  }

  const total = layers.reduce((sum, { size }) => sum + size, 0);
  let received = 0;
  async function* blob(digest: string): AsyncGenerator<Buffer> {
    const digests = new Digests(parseChecksum(digest));
    for await (const data of (await repository.get(`blobs/${digest}`, '*/*', download)).body) {
      digests.update(data);
      received += data.length;
      progress(received, total);
      yield data;
    }
    digests.verify('a layer of the image');
  }
  await mkdir(`${bundle}/rootfs`);
  for (const { digest } of layers) {
    await mkdir(`${bundle}/layer`);
    await extractTar(unpacked(blob(digest), signal), `${bundle}/layer`, signal);
    await applyLayer(`${bundle}/layer`, `${bundle}/rootfs`);
    await rm(`${bundle}/layer`, { recursive: true });
  }
  return { digest: named.digest, settings: document.config ?? {} };
}
