import { writeArtifact } from '../../../src/contract/protocol/actions/write-artifact.ts';
import { parseChecksum } from '../../../src/contract/protocol/image.ts';
import { decodeImage, type ImageFile } from '../../../src/imaging/decode.ts';
import { download } from '../../../src/imaging/http/download.ts';
import { writeToDisk } from '../image/write.ts';
import { artifactLayer } from '../oci/pull.ts';
import { openRepository } from '../oci/registry.ts';
import { withHttp } from '../with-http.ts';
import { implement } from './action.ts';

export const writeArtifactAction = implement(writeArtifact, (input, context) =>
  withHttp(input, context, async (http) => {
    const repository = openRepository(input, http);
    const digest = await artifactLayer(repository);
    const file: ImageFile = {
      name: input.image,
      expected: parseChecksum(digest),
      open: (signal) =>
        repository.get(`blobs/${digest}`, '*/*', (url, options) => download(url, { ...options, signal })),
    };
    return writeToDisk(input.image, input, (sink) => decodeImage(file, sink, context), context);
  }),
);
