import type { IncomingHttpHeaders } from 'node:http';

export interface Request {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: { Boot?: Record<string, string>; ResetType?: string; Image?: string | null; [property: string]: unknown };
}

export interface Response {
  status: number;
  headers?: Record<string, string>;
  body?: Record<string, unknown>;
}

/** By method and path, such as `GET /redfish/v1`. */
export type Routes = Record<string, (request: Request) => Response | Promise<Response>>;

export const ROOT = '/redfish/v1';
export const DONE: Response = { status: 204 };

export const link = (path: string): object => ({ '@odata.id': path });

/** An `id` with no registry in it is one of DMTF's. */
export function redfishMessage(id: string, text = id, args: string[] = []): object {
  return { MessageId: id.includes('.') ? id : `Base.1.8.${id}`, Message: text, MessageArgs: args };
}

export function redfishError(status: number, id: string, message = id, args: string[] = []): Response {
  const details = [redfishMessage(id, message, args)];
  return { status, body: { error: { code: 'Base.1.8.GeneralError', message, '@Message.ExtendedInfo': details } } };
}

export function resource(path: string, properties: object, etag?: string): Routes {
  const Id = path.slice(path.lastIndexOf('/') + 1);
  const body = { ...link(path), Id, Name: Id, ...properties };
  return { [`GET ${path}`]: () => ({ status: 200, body, headers: etag ? { etag } : undefined }) };
}

/** DSP0266 lets a service answer with any part of a collection, and a link to the rest. */
export function collection(path: string, members: string[], pageSize = Number.POSITIVE_INFINITY): Routes {
  const page = (request: Request): Response => {
    const start = Number(new URLSearchParams(request.path.split('?')[1]).get('$skip'));
    const end = start + pageSize;
    const body = {
      ...link(path),
      Name: 'Collection',
      Members: members.slice(start, end).map(link),
      'Members@odata.count': members.length,
      'Members@odata.nextLink': end < members.length ? `${path}?$skip=${end}` : undefined,
    };
    return { status: 200, body };
  };
  return { [`GET ${path}`]: page };
}
