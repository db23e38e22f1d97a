import { writeImage } from '../../../src/contract/protocol/actions/write-image.ts';
import { displayUrl, isHttpUrl } from '../../../src/contract/protocol/image.ts';
import { expectedChecksum } from '../../../src/imaging/checksum.ts';
import { decodeImage, type ImageFile } from '../../../src/imaging/decode.ts';
import { download } from '../../../src/imaging/http/download.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';
import { copyFromLibrary } from '../image/library.ts';
import { writeToDisk } from '../image/write.ts';
import { withHttp } from '../with-http.ts';
import { implement } from './action.ts';

export const writeImageAction = implement(writeImage, (input, context) => {
  const { image, index } = input;
  const name = isHttpUrl(image) ? displayUrl(image) : image;

  async function fromLibrary(sink: ImageSink): Promise<DecodedImage> {
    const { server } = context.host;
    if (server && index) return copyFromLibrary({ name, index, server }, sink, context);
    throw new Error(
      `"${image}" is not a URL. Only a workflow can install from the library, and only an image that it names when it is created`,
    );
  }

  function fromUrl(sink: ImageSink): Promise<DecodedImage> {
    return withHttp(input, context, async (http) => {
      const expected = await expectedChecksum(input.checksum, image, http);
      const open: ImageFile['open'] = (signal) => download(image, { ...http, signal, reuseBuffers: true });
      return decodeImage({ name, expected, open }, sink, context);
    });
  }

  // A URL has an index if the server has fetched it for a claim or a rollout.
  return writeToDisk(name, input, isHttpUrl(image) && !index ? fromUrl : fromLibrary, context);
});
