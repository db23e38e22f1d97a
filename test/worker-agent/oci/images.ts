import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { scratch, tool } from '../disk/fixtures.ts';

export const architecture = process.arch === 'x64' ? 'amd64' : process.arch;
const sha256 = (data: Buffer) => `sha256:${createHash('sha256').update(data).digest('hex')}`;

/** Writes an OCI layout with one index, tagged `image`, over these directories as gzip layers. Returns its path. */
export function ociLayout(directories: string[], config: object, architectures = ['s390x', architecture]) {
  const layout = scratch();
  mkdirSync(`${layout}/blobs/sha256`, { recursive: true });
  const blob = (type: string, content: Buffer | object) => {
    const data = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    writeFileSync(`${layout}/blobs/${sha256(data).replace(':', '/')}`, data);
    return { mediaType: `application/vnd.oci.image.${type}`, digest: sha256(data), size: data.length };
  };
  const document = (type: string, content: object) =>
    blob(type, { schemaVersion: 2, mediaType: `application/vnd.oci.image.${type}`, ...content });
  const diffIds: string[] = [];
  const layers = directories.map((directory) => {
    const archive = `${scratch()}/layer.tar`;
    tool('tar', ['-cf', archive, '-C', directory, '.']);
    diffIds.push(sha256(readFileSync(archive)));
    tool('gzip', ['-1', archive]);
    return blob('layer.v1.tar+gzip', readFileSync(`${archive}.gz`));
  });
  const manifests = architectures.map((name) => {
    const platform = { os: 'linux', architecture: name };
    const settings = blob('config.v1+json', { ...platform, config, rootfs: { type: 'layers', diff_ids: diffIds } });
    return { ...document('manifest.v1+json', { config: settings, layers }), platform };
  });
  const index = {
    ...document('index.v1+json', { manifests }),
    annotations: { 'org.opencontainers.image.ref.name': 'image' },
  };
  writeFileSync(`${layout}/index.json`, JSON.stringify({ schemaVersion: 2, manifests: [index] }));
  writeFileSync(`${layout}/oci-layout`, '{"imageLayoutVersion":"1.0.0"}');
  return { layout, digest: index.digest, layers };
}

/** Writes an OCI layout, tagged `image`, of an artifact with this one layer, as ORAS pushes a file. */
export function artifactLayout(content: Buffer) {
  const layout = scratch();
  mkdirSync(`${layout}/blobs/sha256`, { recursive: true });
  const blob = (mediaType: string, data: Buffer) => {
    writeFileSync(`${layout}/blobs/${sha256(data).replace(':', '/')}`, data);
    return { mediaType, digest: sha256(data), size: data.length };
  };
  const type = 'application/vnd.oci.image.manifest.v1+json';
  const config = blob('application/vnd.unknown.config.v1+json', Buffer.from('{}'));
  const layers = [blob('application/vnd.oci.image.layer.v1.tar', content)];
  const manifest = blob(type, Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: type, config, layers })));
  const manifests = [{ ...manifest, annotations: { 'org.opencontainers.image.ref.name': 'image' } }];
  writeFileSync(`${layout}/index.json`, JSON.stringify({ schemaVersion: 2, manifests }));
  writeFileSync(`${layout}/oci-layout`, '{"imageLayoutVersion":"1.0.0"}');
  return { layout, layers };
}
