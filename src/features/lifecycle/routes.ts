import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Role } from '../../contract/schema/access.ts';
import { hardwareSchema } from '../../contract/schema/hardware.ts';
import {
  type Consent,
  consent,
  type HardwareVerb,
  hardwareVerbs,
  type Outcome,
  outcomeSchema,
  type Targets,
  targets,
  trustBmcOptions,
} from '../../contract/schema/lifecycle.ts';
import { recordSchema } from '../../contract/schema/record.ts';
import type { Caller } from '../../platform/access/tokens.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { type Api, idempotencyOf, nameParams, responds } from '../../platform/http/api.ts';
import { once } from '../../platform/records/idempotency.ts';
import { getRecord, requireRow } from '../../platform/records/store.ts';
import { bindToToken } from '../agents/credential-endings.ts';
import { hardwareKind } from '../hardware/kind.ts';
import { applyVerb } from './targets.ts';
import { type Rule, rules, trustBmc } from './verbs.ts';

/** The variables with which an agent works for a machine. `host` is the name by which the caller reached the server. */
export type AgentEnvironment = (hardwareId: string, host: string, issuedAt: number) => Record<string, string>;

const tags = ['hardware'];

/** A verb's two routes: for one machine, and for several. */
export function verbRoutes(
  api: Api,
  db: Database,
  verb: string,
  { summary, options, role }: { summary: string; options: z.ZodObject; role?: Role },
  act: (tx: Transaction, request: Targets & Consent, actor: string, caller: Caller) => Promise<Outcome[]>,
): void {
  const body = consent.extend(options.shape);
  const outcomes = z.object({ items: z.array(outcomeSchema) });
  const apply = (request: FastifyRequest, fields: Targets & Consent): Promise<Outcome[]> =>
    db.transaction((tx) =>
      once(tx, fields.dryRun ? undefined : idempotencyOf(request), () =>
        act(tx, fields, request.caller.name, request.caller),
      ),
    );
  api.post(
    `/hardware/:name/${verb}`,
    {
      config: { role },
      schema: { tags, summary, params: nameParams, body, response: responds(recordSchema(hardwareSchema)) },
    },
    async (request) => {
      const [outcome] = await apply(request, { ...request.body, hardware: [request.params.name] });
      return getRecord(db, hardwareKind, outcome?.id ?? request.params.name);
    },
  );
  api.post(
    `/hardware/${verb}`,
    { config: { role }, schema: { tags, summary, body: body.extend(targets.shape), response: responds(outcomes) } },
    async (request) => ({ items: await apply(request, request.body) }),
  );
}

export function hardwareRoutes(api: Api, db: Database, agentEnvironment: AgentEnvironment): void {
  for (const verb of Object.keys(hardwareVerbs) as HardwareVerb[])
    verbRoutes(api, db, verb, hardwareVerbs[verb], (tx, request, _, caller) =>
      applyVerb(tx, rules[verb] as Rule<unknown>, request, caller),
    );
  verbRoutes(api, db, 'trust-bmc', { ...trustBmcOptions, role: 'admin' }, (tx, request) =>
    applyVerb(tx, trustBmc, request),
  );

  api.post(
    '/hardware/:name/agent-env',
    {
      schema: {
        tags,
        summary: 'Issue the environment for an agent that runs as a plain process',
        description: "It lasts 30 days at most, and ends with the caller's token and with the machine's release.",
        params: nameParams,
        response: responds(z.record(z.string(), z.string())),
      },
    },
    async ({ params, hostname, caller }) => {
      const { id } = await requireRow(db, hardwareKind, params.name);
      return agentEnvironment(id, hostname.replace(/^\[|\]$/g, ''), await bindToToken(db, id, caller.id));
    },
  );
}
