import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type Image, type ImportLine, imageSchema } from '../../../contract/schema/image.ts';
import { officialNames } from '../../../contract/schema/official-images.ts';
import { closest } from '../../../contract/schema/suggest.ts';
import { type Client, type Query, recordPath } from '../../client/client.ts';
import { CommandFailure } from '../failure.ts';
import { watchRecord } from '../requests.ts';
import type { ProgressBar } from './progress-bar.ts';

/** Has the server fetch an image, by the verb `add` or `refresh`. */
export async function fetchImage(
  client: Client,
  name: string,
  verb: string,
  body: object,
  bar: ProgressBar,
): Promise<Image> {
  for await (const line of client.lines<ImportLine>(recordPath(imageSchema, name, verb), { body }, 'POST')) {
    if (line.progress) bar.update(line.progress);
    if (line.note) bar.note(line.note);
    if (line.error) throw new IngotError('failed', line.error);
    if (line.image) return line.image;
  }
  throw new IngotError('unavailable', 'the server stopped before the image was stored. Try again');
}

export async function uploadImage(
  client: Client,
  name: string,
  path: string,
  query: Query,
  bar: ProgressBar,
): Promise<Image> {
  const file = await open(path).catch(({ code, message }: NodeJS.ErrnoException) => {
    const guess = closest(path, officialNames);
    const hint = guess
      ? `Did you mean "${guess}"?`
      : 'Give a file, an HTTP(S) URL, or a name from: ingot image official';
    throw new IngotError(
      'invalid',
      `cannot read ${path}: ${code === 'ENOENT' ? `there is no such file. ${hint}` : message}`,
    );
  });
  try {
    const info = await file.stat();
    if (info.isDirectory()) throw new IngotError('invalid', `cannot read ${path}: it is a directory`);
    const done = new AbortController();
    let readError: unknown;
    async function* counted(): AsyncGenerator<Buffer> {
      let bytes = 0;
      const stream = file.createReadStream({ highWaterMark: 1024 * 1024, autoClose: false });
      for await (const data of stream.on('error', (error) => (readError = error))) {
        if (done.signal.aborted) return;
        bytes += data.length;
        bar.update({ bytes, totalBytes: info.size || undefined });
        yield data;
      }
    }
    return await client
      .request<Image>('POST', recordPath(imageSchema, name, 'upload'), {
        query: { ...query, file: basename(path) },
        raw: counted(),
        headers: { 'content-type': 'application/octet-stream' },
        signal: done.signal,
      })
      .catch((error: unknown) => {
        throw readError instanceof Error
          ? new IngotError('failed', `cannot read ${path}: ${readError.message}`)
          : error;
      })
      .finally(() => done.abort());
  } finally {
    await file.close();
  }
}

/** Follows an applied image, through restarts of the server, until it is ready. */
export async function awaitImage(client: Client, name: string, bar: ProgressBar, signal?: AbortSignal): Promise<Image> {
  for await (const image of watchRecord(client, imageSchema, { name }, signal)) {
    const { state, message, progress } = image.status;
    if (state === 'ready') return image;
    if (state === 'failed') throw new IngotError('failed', `${message}\nTry again with: ingot image refresh ${name}`);
    if (state !== 'importing') throw new IngotError('failed', `${name} has no content: ${message}`);
    if (progress) bar.update(progress);
  }
  throw new CommandFailure('wait_timeout', `${name} is still being imported`);
}
