import { z } from 'zod';
import { BmcError } from '../driver.ts';
import type { Http, Reply } from './http.ts';

export const ROOT = '/redfish/v1/';
const MAX_REDIRECTS = 3;

export const link = z.object({ '@odata.id': z.string() }).transform((value) => value['@odata.id']);

export interface Request {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  body?: object;
  headers?: object;
}

/** A link as a path on this BMC. Its host is ignored, so that the password goes to no other host. */
export function localPath(href: string, from = '/'): string {
  const base = `http://bmc${from}`;
  if (!URL.canParse(href, base)) throw new BmcError('refused', `it gave the link "${href}", which is not a URL`);
  const { pathname, search } = new URL(href, base);
  return pathname + search;
}

/** Sends a request with these credentials, and follows redirects on the same BMC. Any status is returned. */
export async function exchange(http: Http, { method, body, ...request }: Request, login: object = {}): Promise<Reply> {
  const headers = { 'odata-version': '4.0', ...login, ...request.headers };
  const idempotent = method === 'GET' || method === 'DELETE';
  let path = localPath(request.path);
  for (let hops = 0; ; hops++) {
    const reply = await http.send({ method, path, headers, body, idempotent, judgesLogin: true });
    const location = reply.status >= 300 && reply.status < 400 && reply.header('location');
    if (!location || hops === MAX_REDIRECTS) return reply;
    path = localPath(location, path);
  }
}
