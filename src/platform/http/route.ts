import type { FastifyContextConfig, FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { integer } from '../../contract/protocol/scalars.ts';
import { errorSchema } from '../../contract/schema/errors.ts';
import { type Api, nameParams } from './api.ts';

/** The query parameter `limit` of a list. */
export const pageLimit = integer(1, 1000).default(100);

export const pageOf = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().optional() });

interface RouteOptions<Params, Query, Body, Response> extends FastifyContextConfig {
  /** Replaces the tag that was given to `routes`. */
  tag?: string;
  description?: string;
  /** By default `nameParams`, if the path has `:name`. */
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  response: z.ZodType<Response>;
  /** The statuses that come with `response`. By default 200. */
  statuses?: number[];
  /** The handler checks the request itself, and the schemas are only for the OpenAPI document. */
  unchecked?: boolean;
  bodyLimit?: number;
}

export type AddRoute = <Response, Params = { name: string }, Query = unknown, Body = unknown>(
  route: `${'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`,
  summary: string,
  options: RouteOptions<Params, Query, Body, Response>,
  handler: (
    request: FastifyRequest<{ Params: Params; Querystring: Query; Body: Body }>,
    reply: FastifyReply,
  ) => Promise<NoInfer<Response>>,
) => void;

/** Returns a function that adds routes, which the OpenAPI document lists under `defaultTag`. */
export function routes(api: Api, defaultTag: string): AddRoute {
  return (route, summary, options, handler) => {
    const [method = '', url = ''] = route.split(' ');
    const { tag, description, query, body, response, statuses = [200], unchecked, bodyLimit, ...rest } = options;
    const { params = url.includes(':name') ? nameParams : undefined, ...config } = rest;
    // fastify warns of a part whose schema is undefined.
    const parts = Object.entries({ params, querystring: query, body }).filter(([, schema]) => schema);
    const schema = {
      tags: [tag ?? defaultTag],
      summary,
      description,
      ...Object.fromEntries(parts),
      response: { ...Object.fromEntries(statuses.map((status) => [status, response])), default: errorSchema },
    };
    const validatorCompiler = unchecked ? () => (value: unknown) => ({ value }) : undefined;
    api.route({ method, url, config, schema, bodyLimit, validatorCompiler, handler: handler as never });
  };
}
