import { createHash } from 'node:crypto';
import { downloadBytes, head } from '../../../src/imaging/http/download.ts';
import type { Repository } from './registry.ts';

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');
const MAX_KEPT_BYTES = 256 * 1024;

/** By URL, for as long as the agent runs. */
const fetched = new Map<string, Buffer>();

/** Docker Hub counts each GET of a manifest against its limit, and no HEAD. So one is fetched only if it is new. */
export function fetchManifest(repository: Repository, version: string, limit: number): Promise<Buffer> {
  return repository.get(`manifests/${version}`, MANIFEST_TYPES, async (url, http) => {
    const known = fetched.get(url);
    if (known) {
      const current = (await head(url, http).catch(() => undefined))?.['docker-content-digest'];
      if (current === `sha256:${createHash('sha256').update(known).digest('hex')}`) return known;
    }
    const body = await downloadBytes(url, http, limit);
    if (body.length <= MAX_KEPT_BYTES) fetched.set(url, body);
    return body;
  });
}
