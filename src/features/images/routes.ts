import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { checksum, imageType } from '../../contract/protocol/image.ts';
import { bytes, flag, someText } from '../../contract/protocol/scalars.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { type ImportLine, type ImportProgress, imageArch, imageSchema } from '../../contract/schema/image.ts';
import { recordName, recordSchema } from '../../contract/schema/record.ts';
import type { Api } from '../../platform/http/api.ts';
import { routes } from '../../platform/http/route.ts';
import { sendLines } from '../../platform/http/stream.ts';
import { currentProject } from '../../platform/records/projects.ts';
import type { ImportWork, Library } from './library.ts';
import { storageLimit } from './projects/storage.ts';
import { ImageUpload } from './upload.ts';

const PROGRESS_MS = 250;

const params = z.object({ name: recordName });
const replace = flag.optional().describe('Lets an image of that name lose its content.');
const streamed = {
  description:
    'The answer is JSON lines of {progress} and {note}, and then {image} or {error}. ' +
    'A failure, or closing the connection, changes nothing.',
  response: z.unknown(),
  inProjects: true,
};

function sendImport(reply: FastifyReply, work: ImportWork): Promise<never> {
  return sendLines(reply, async function* (signal): AsyncGenerator<ImportLine> {
    const notes: ImportLine[] = [];
    let progress: ImportProgress = { bytes: 0 };
    const ending = work({
      signal,
      log: (note) => notes.push({ note }),
      progress(bytes, totalBytes) {
        progress = { bytes, totalBytes };
      },
    }).then(
      (image): ImportLine => ({ image }),
      (error): ImportLine => ({ error: messageOf(error) }),
    );
    for (;;) {
      const last = await Promise.race([ending, sleep(PROGRESS_MS)]);
      if (last && signal.aborted) return;
      yield* notes.splice(0);
      yield last ?? { progress };
      if (last) return;
    }
  });
}

function uploadRoute(api: Api, library: Library): void {
  // The body stays a stream.
  api.removeAllContentTypeParsers();
  api.addContentTypeParser('*', (_, __, done) => done(null));
  const query = z.strictObject({
    file: someText.describe("The file's name, which a checksum list knows it by."),
    checksum: checksum.optional(),
    type: imageType.optional(),
    arch: imageArch.optional(),
    replace,
  });
  routes(api, 'images')(
    'POST /images/:name/upload',
    'Store the file that is the body as an image',
    { params, query, response: recordSchema(imageSchema), inProjects: true },
    async ({ db, params: { name }, query: { replace, ...spec }, raw }, reply) => {
      const closed = new AbortController();
      reply.raw.once('close', () => closed.abort());
      const project = await currentProject(db);
      const maxCopyBytes = project && bytes(storageLimit(project));
      const upload = new ImageUpload(raw.iterator({ destroyOnReturn: false }), library.blobs.directory, maxCopyBytes);
      try {
        const work = await library.add(db, { name, spec, replace, upload: upload.open });
        return await work({ signal: closed.signal, log: () => undefined, progress: () => undefined });
      } finally {
        // A client that is still sending gets the refusal only if the server reads its bytes.
        raw.on('data', () => undefined).resume();
        await upload.close();
      }
    },
  );
}

export function imageRoutes(api: Api, library: Library): void {
  const route = routes(api, 'images');
  const spec = imageSchema.spec.refine(({ file }) => !file, 'a file goes to /upload');
  route(
    'POST /images/:name/add',
    'Fetch an image, and store it once it is verified',
    { params, body: z.strictObject({ spec, replace }), ...streamed },
    async ({ db, params, body }, reply) => sendImport(reply, await library.add(db, { ...params, ...body })),
  );
  route(
    'POST /images/:name/refresh',
    'Fetch an image again from where it came',
    streamed,
    async ({ db, params }, reply) => sendImport(reply, await library.refresh(db, params.name)),
  );
  void api.register(async (scope) => uploadRoute(scope, library));
}
