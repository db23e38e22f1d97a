import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { onTestFinished } from 'vitest';
import { sha256 } from './image-files.ts';

/** Answers as a static file server does, ranges included. `cutAfter` drops the connection after that many bytes. */
export function sendFile(request, response, data, { cutAfter = undefined, ranges = true } = {}) {
  const start = ranges ? Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? '')?.[1] ?? 0) : 0;
  response.writeHead(start ? 206 : 200, {
    'content-length': data.length - start,
    etag: `"${sha256(data).slice(-16)}"`,
    ...(start && { 'content-range': `bytes ${start}-${data.length - 1}/${data.length}` }),
  });
  if (cutAfter === undefined) response.end(data.subarray(start));
  else response.write(data.subarray(start, start + cutAfter), () => response.socket?.end());
}

/**
 * A web server on loopback that lasts for one test. A route is a file's content or a handler, which is also told
 * how many requests for that path came before.
 */
export async function serveFiles(routes, tls = undefined) {
  const requests = [];
  const handle = (request, response) => {
    const path = request.url.split('?')[0];
    const earlier = requests.filter((other) => other.path === path).length;
    requests.push({ path, headers: request.headers });
    const route = routes[path];
    if (route === undefined) response.writeHead(404).end();
    else if (typeof route === 'function') route(request, response, earlier);
    else sendFile(request, response, Buffer.from(route));
  };
  const server = tls ? https.createServer(tls, handle) : http.createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return { url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`, requests };
}
