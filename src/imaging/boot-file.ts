import type { ImageType } from '../contract/protocol/image.ts';
import { formatBytes, MiB } from '../contract/protocol/scalars.ts';
import { type DecodeContext, type ImageFile, readOnce } from './decode.ts';
import { compressionOf, peek } from './format.ts';
import { otherFormatOf } from './not-an-image.ts';
import type { DecodedImage, ImageSink } from './sink.ts';

// Kernels and initrds are not decoded: a signature covers a kernel's bytes, and an initrd may be several archives.

type BootFileType = Exclude<ImageType, 'disk'>;

/** A machine holds the file in memory twice. */
const MAX_BYTES = 2048 * MiB;
const HEAD_BYTES = 1024;

/** By the headers in Linux's Documentation/arch/x86/boot.rst and arm64/booting.rst, and by that of its EFI zboot. */
export function kernelArchitecture(head: Buffer): 'x86_64' | 'aarch64' | undefined {
  const textAt = (offset: number): string => head.toString('latin1', offset, offset + 4);
  if (textAt(0x202) === 'HdrS') return 'x86_64';
  return textAt(0x38) === 'ARMd' || (textAt(4) === 'zimg' && head.includes('PE\0\0\x64\xaa', 0, 'latin1'))
    ? 'aarch64'
    : undefined;
}

function assertType(name: string, type: BootFileType, head: Buffer): void {
  const other = compressionOf(head) ? 'a compressed file' : (otherFormatOf(head) ?? 'a disk or other data');
  const isKernel = kernelArchitecture(head) !== undefined;
  if (type === 'kernel' ? isKernel : /^(a compressed file|a cpio archive|an LZ4 file|an LZMA file|an lzop)/.test(other))
    return;
  const wanted = {
    kernel:
      'a Linux kernel for x86-64 or arm64. Give the file that is named linux or vmlinuz, and gunzip one for arm64',
    initrd: 'an initrd. Give the file that is named initrd, initrd.gz or initrd.img',
  };
  throw new Error(`${name} is ${isKernel ? 'a kernel' : other}, not ${wanted[type]}`);
}

/** Like `decodeImage`, but the sink gets the file's own bytes. */
export async function copyBootFile(
  type: BootFileType,
  file: ImageFile,
  sink: ImageSink,
  context: DecodeContext,
): Promise<DecodedImage> {
  const lane = sink.lane();
  let size = 0;
  const digest = await readOnce(file, context, async (body, _signal, declared = 0) => {
    const { head, all } = await peek(body, HEAD_BYTES);
    assertType(file.name, type, head);
    for await (const data of all) {
      if (Math.max(declared, size + data.length) > MAX_BYTES)
        throw new Error(`${file.name} is larger than ${formatBytes(MAX_BYTES)}, the limit for a kernel or an initrd`);
      await lane.write(size, data);
      size += data.length;
    }
  });
  await lane.end();
  return { size, digest };
}
