import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { flag, integer } from '../../contract/protocol/scalars.ts';
import { applyResultSchema, uploadSchema } from '../../contract/schema/apply.ts';
import { errorSchema, IngotError, problemSchema, refusal } from '../../contract/schema/errors.ts';
import { deletion, documentSchema, eventSchema, recordSchema } from '../../contract/schema/record.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { parse } from '../../contract/schema/validate.ts';
import { type Api, idempotencyOf, nameParams, responds } from '../http/api.ts';
import { parseJson } from '../http/app.ts';
import { sendLines } from '../http/stream.ts';
import { type ApplyOptions, applyDocuments } from './apply.ts';
import { listEvents } from './events.ts';
import type { FileFormat, ReadOptions } from './files/format.ts';
import type { SourceDocument } from './files/origin.ts';
import { readFiles } from './files/read.ts';
import type { Kind } from './kind.ts';
import { findRow, getRecord, listRecords, requireRow } from './store.ts';
import { watchRecords } from './watch.ts';
import { deleteRecord } from './write.ts';

const limit = integer(1, 1000).default(100);
const watch = flag
  .optional()
  .describe('Send the records, then each change, as JSON lines of {type: put | delete | synced | heartbeat}.');
const page = (item: z.ZodType) => z.object({ items: z.array(item), next: z.string().optional() });

/** The applier checks these bodies itself, to name lines; their schemas here are for the OpenAPI document. */
const uncheckedBody = { validatorCompiler: () => (value: unknown) => ({ value }) };

function documentsOf({ body }: FastifyRequest, formats: FileFormat[], options?: ReadOptions): SourceDocument[] {
  if (!Buffer.isBuffer(body)) throw new IngotError('invalid', 'the request has no body. Send YAML or JSON');
  if (!/^\s*\{\s*"files"\s*:/.test(body.toString('utf8', 0, 100))) return readFiles([{ data: body }], formats, options);
  return readFiles(
    parse(uploadSchema, parseJson(body)).files.map(({ name, base64 }) => ({
      name,
      data: Buffer.from(base64, 'base64'),
    })),
    formats,
    options,
  );
}

function kindNamed(kinds: Kind[], name: string): Kind {
  const kind = kinds.find(({ schema }) => schema.kind === name);
  if (kind) return kind;
  throw refusal('invalid', [
    {
      field: 'kind',
      message: `unknown kind "${name}"`,
      hint: didYouMean(
        name,
        kinds.map(({ schema }) => schema.kind),
      ),
    },
  ]);
}

function kindRoutes(api: Api, kinds: Kind[], kind: Kind, formats: FileFormat[]): void {
  const { plural, noun, description } = kind.schema;
  const tags = [plural];
  const record = recordSchema(kind.schema);
  const written = record.extend({ warnings: z.array(problemSchema).optional() });
  const body = documentSchema(kind.schema).partial({ apiVersion: true, kind: true });
  const filters = Object.fromEntries(
    Object.entries(kind.filters ?? {}).map(([name, filter]) => [
      name,
      z.string().optional().describe(filter.description),
    ]),
  );
  const selector = z.string().optional().describe('Labels: `rack=r1,role!=storage,gpu,!retired,row in (a,b)`.');
  const querystring = z.strictObject({
    selector,
    ...filters,
    limit,
    after: z.string().optional().describe('The `next` of the page before.'),
    watch,
  });

  const writeOne = async (request: FastifyRequest, reply: FastifyReply, options: ApplyOptions): Promise<never> => {
    const { db } = request;
    const documents = documentsOf(request, formats);
    if (documents.filter(({ value, problems }) => value !== undefined || problems?.length).length !== 1)
      throw new IngotError('invalid', 'this route takes one record. Send several to /api/v1/apply');
    const {
      items: [item],
      warnings,
    } = await applyDocuments(db, kinds, documents, {
      ...options,
      kind,
      formats,

      idempotency: idempotencyOf(request),
    });
    const stored = await getRecord(db, kind, item?.id ?? '');
    return reply
      .code(item?.result === 'created' ? 201 : 200)
      .send({ ...stored, warnings: warnings.length > 0 ? warnings : undefined }) as never;
  };

  api.get(
    `/${plural}`,
    { schema: { tags, summary: `List ${plural}`, description, querystring, response: responds(page(record)) } },
    (request, reply) => {
      const { db } = request;
      const { selector, limit, after, watch, ...filters } = request.query;
      const query = { selector, limit, after, filters };
      return watch ? sendLines(reply, (signal) => watchRecords(db, kind, query, signal)) : listRecords(db, kind, query);
    },
  );

  api.post(
    `/${plural}`,
    {
      ...uncheckedBody,
      schema: { tags, summary: `Create a ${noun} record`, body, response: { 201: written, default: errorSchema } },
    },
    (request, reply) => writeOne(request, reply, { only: 'create', generateName: true, unremembered: true }),
  );

  api.get(
    `/${plural}/:name`,
    {
      schema: {
        tags,
        summary: `Get a ${noun} record`,
        params: nameParams,
        querystring: z.strictObject({ watch }),
        response: responds(record),
      },
    },
    async ({ db, params, query }, reply) => {
      if (!query.watch) return getRecord(db, kind, params.name);
      const { id } = await requireRow(db, kind, params.name);
      return sendLines(reply, (signal) => watchRecords(db, kind, { ids: [id] }, signal));
    },
  );

  api.put(
    `/${plural}/:name`,
    {
      ...uncheckedBody,
      schema: {
        tags,
        summary: `Create a ${noun} record, or replace its spec and labels`,
        params: nameParams,
        body,
        response: { ...responds(written), 201: written },
      },
    },
    async (request, reply) =>
      writeOne(request, reply, {
        replace: true,
        name: (await findRow(request.db, kind, request.params.name))?.name ?? request.params.name,
      }),
  );

  api.delete(
    `/${plural}/:name`,
    {
      schema: {
        tags,
        summary: `Delete a ${noun} record`,
        params: nameParams,
        querystring: deletion,
        response: responds(record),
      },
    },
    ({ db, params, query }) => deleteRecord(db, kind, params.name, query),
  );
}

const applyQuery = z.strictObject({
  dryRun: flag.optional().describe('Check everything and store nothing.'),
  confirm: flag.optional().describe('Confirms that its workflows may cut the power of running machines.'),
  kind: z
    .string()
    .optional()
    .describe('Take documents of this kind alone; they may then leave out apiVersion and kind.'),
  only: z.enum(['create', 'update']).optional().describe('Refuse a record that exists, or one that does not.'),
  name: z.string().optional().describe('With `kind`: the name that the document must have.'),
  map: z.string().optional().describe('For a table: which field each odd column holds, as lines of `COLUMN=FIELD`.'),
});

/** The routes that every kind has, and those across kinds. */
export function recordRoutes(api: Api, kinds: Kind[], formats: FileFormat[]): void {
  for (const kind of kinds) kindRoutes(api, kinds, kind, formats);

  api.post(
    '/apply',
    {
      ...uncheckedBody,
      schema: {
        tags: ['records'],
        summary: 'Store all the documents of a file, or none',
        description: 'The body is YAML or JSON with one or more records, or the list of files shown here.',
        querystring: applyQuery,
        body: uploadSchema,
        response: responds(applyResultSchema),
      },
    },
    (request) => {
      const { kind, map, ...options } = parse(applyQuery, request.query);
      return applyDocuments(request.db, kinds, documentsOf(request, formats, { map: map?.split('\n') }), {
        ...options,
        formats,
        kind: kind ? kindNamed(kinds, kind) : undefined,

        idempotency: idempotencyOf(request),
      });
    },
  );

  const eventQuery = z.strictObject({
    kind: z.string().optional(),
    name: z.string().optional().describe("With `kind`: one record's events."),
    after: integer(0, Number.MAX_SAFE_INTEGER).optional().describe('The id of the last event that the reader has.'),
    limit,
  });
  api.get(
    '/events',
    {
      schema: {
        tags: ['records'],
        summary: 'List events, oldest first',
        querystring: eventQuery,
        response: responds(page(eventSchema)),
      },
    },
    async ({ db, query }) => {
      const kind = query.kind === undefined ? undefined : kindNamed(kinds, query.kind);
      if (query.name !== undefined && !kind) throw new IngotError('invalid', '`name` needs `kind`');
      const row = kind && query.name !== undefined ? await requireRow(db, kind, query.name) : undefined;
      return listEvents(db, { ...query, recordId: row?.id });
    },
  );
}
