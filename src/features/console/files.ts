import { readdir, readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { IngotError } from '../../contract/schema/errors.ts';
import { packagePath } from '../../platform/system/package.ts';

/** The content security policy: no inline code, no other origin, and no way to turn a string into markup. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

type Files = Map<string, { plain: Buffer; gzipped: Buffer }>;

/** Reads all files at once, so that a page and its scripts come from one build even if an upgrade replaces them. */
async function loadFiles(): Promise<Files> {
  const directory = packagePath('dist/web');
  const assets = await readdir(join(directory, 'assets')).catch(() => {
    throw new IngotError('not_found', 'the console is not built. Run: npm run build');
  });
  const files: Files = new Map();
  for (const name of ['index.html', ...assets.map((asset) => `assets/${asset}`)]) {
    const plain = await readFile(join(directory, name));
    files.set(name, { plain, gzipped: await promisify(gzip)(plain) });
  }
  return files;
}

/** The console's own files. They hold no data, and so need no token. */
export function serveConsole(app: FastifyInstance): void {
  let files: Files | undefined;
  const send = async (reply: FastifyReply, name: string, caching: string): Promise<FastifyReply> => {
    files ??= await loadFiles();
    const file = files.get(name);
    if (!file) throw new IngotError('not_found', 'the console has no such file. Load its page again');
    const compress = /\bgzip\b/.test(reply.request.headers['accept-encoding'] ?? '');
    if (compress) reply.header('content-encoding', 'gzip');
    return reply
      .headers({
        'content-type': TYPES[extname(name)],
        'content-security-policy': POLICY,
        'x-content-type-options': 'nosniff',
        'referrer-policy': 'no-referrer',
        'cache-control': caching,
        vary: 'accept-encoding',
      })
      .send(compress ? file.gzipped : file.plain);
  };
  const options = { schema: { hide: true } };
  app.get('/', options, (_, reply) => send(reply, 'index.html', 'no-cache'));
  // The name of an asset has a hash of its content.
  app.get<{ Params: { file: string } }>('/assets/:file', options, ({ params }, reply) =>
    send(reply, `assets/${params.file}`, 'max-age=31536000, immutable'),
  );
}
