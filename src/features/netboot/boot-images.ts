import { createHash } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type BootFile, type BootManifest, bootFiles, bootManifest } from '../../contract/schema/boot-image.ts';

export interface BootImage {
  directory: string;
  /** Absent if no image was built, or its manifest cannot be read. */
  manifest?: BootManifest;
  /** What is wrong with each file that does not match the manifest, by name. */
  damage: Map<string, string>;
  /** By path: the inode, size and change time that each file had when it was checked. */
  stamps: Map<string, string>;
}

/** What a machine runs once it has netbooted into the agent. */
export interface AgentEdition {
  digest: string;
  /** When this replica got it. */
  since: Date;
}

async function damageOf(path: string, { name, size, sha256 }: BootFile): Promise<string | undefined> {
  const hash = createHash('sha256');
  const stream = createReadStream(path, { highWaterMark: 1 << 20 });
  try {
    await pipeline(stream, hash);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return code === 'ENOENT' ? `${name} is missing` : `${name} cannot be read (${code})`;
  }
  if (stream.bytesRead !== size) return `${name} has ${stream.bytesRead} bytes instead of ${size}`;
  const found = hash.digest('hex');
  return found === sha256 ? undefined : `${name} has the SHA-256 digest ${found} instead of ${sha256}`;
}

function stampOf(path: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return '';
  }
}

/** In an image that 0.1.0 built, the only shim is the latest. Sent by default, it would revoke installed systems' GRUB. */
function withShimsApart(manifest: BootManifest): BootManifest {
  const { shim, ...loaders } = manifest.loaders;
  return shim && !loaders.latestShim ? { ...manifest, loaders: { ...loaders, latestShim: shim } } : manifest;
}

/** Reads every file of an image and compares it with the manifest. */
export async function checkBootImage(dataDir: string, arch: string): Promise<BootImage> {
  const directory = join(dataDir, 'boot', arch);
  const stamps = new Map<string, string>();
  // The stamp is taken before the file is read, so that a change during the check causes another check.
  const stamped = (name: string): string => {
    const path = join(directory, name);
    stamps.set(path, stampOf(path));
    return path;
  };
  const manifest = await readFile(stamped('manifest.json'), 'utf8')
    .then((text) => withShimsApart(bootManifest.parse(JSON.parse(text))))
    .catch(() => undefined);
  const damage = new Map<string, string>();
  for (const file of manifest ? bootFiles(manifest) : []) {
    const problem = await damageOf(stamped(file.name), file);
    if (problem) damage.set(file.name, problem);
  }
  return { directory, manifest, damage, stamps };
}

/** The boot images in the data directory. Digests are checked again whenever a file has changed. */
export class BootImages {
  private readonly checked = new Map<string, BootImage>();
  private readonly refreshing = new Map<string, Promise<BootImage>>();
  private readonly loaders = new WeakMap<BootFile, Promise<Buffer>>();

  constructor(private readonly dataDir: string) {}

  /** Concurrent requests share one check of the files. */
  get(arch: string): Promise<BootImage> {
    const image = this.refreshing.get(arch) ?? this.refresh(arch).finally(() => this.refreshing.delete(arch));
    this.refreshing.set(arch, image);
    return image;
  }

  private async refresh(arch: string): Promise<BootImage> {
    const last = this.checked.get(arch);
    if (last && [...last.stamps].every(([path, stamp]) => stampOf(path) === stamp)) return last;
    const image = await checkBootImage(this.dataDir, arch);
    this.checked.set(arch, image);
    return image;
  }

  /** Undefined while there is no whole image. */
  async agentEdition(arch: string): Promise<AgentEdition | undefined> {
    const { directory, manifest, damage } = await this.get(arch);
    const file = await stat(join(directory, 'manifest.json')).catch(() => undefined);
    if (!manifest || !file || damage.size > 0) return undefined;
    const digests = [manifest.kernel, ...manifest.initrds].map(({ sha256 }) => sha256);
    return { digest: createHash('sha256').update(digests.join()).digest('hex'), since: file.ctime };
  }

  /** A loader is small, and all its transfers share one copy. */
  loader({ directory }: BootImage, file: BootFile): Promise<Buffer> {
    const content = this.loaders.get(file) ?? readFile(join(directory, file.name));
    this.loaders.set(file, content);
    content.catch(() => this.loaders.delete(file));
    return content;
  }
}
