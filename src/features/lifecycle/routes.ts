import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Role } from '../../contract/schema/access.ts';
import { type BmcCheck, bmcCheckSchema, passwordChange } from '../../contract/schema/bmc.ts';
import { formatProblem } from '../../contract/schema/errors.ts';
import { hardwareSchema } from '../../contract/schema/hardware.ts';
import {
  type Consent,
  consent,
  type HardwareVerb,
  hardwareVerbs,
  type Outcome,
  outcomeSchema,
  reinstallOptions,
  type Targets,
  targets,
  trustBmcOptions,
} from '../../contract/schema/lifecycle.ts';
import { setBmcVerb } from '../../contract/schema/power.ts';
import { recordSchema } from '../../contract/schema/record.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type Api, nameParams, responds, transact } from '../../platform/http/api.ts';
import type { Kind } from '../../platform/records/kind.ts';
import { getRecord, requireRow } from '../../platform/records/store.ts';
import { type Bmcs, unconfirmedBmc } from '../bmc/index.ts';
import { hardwareKind } from '../hardware/index.ts';
import type { Planning } from '../workflows/index.ts';
import { changeBmcPassword } from './bmc-password.ts';
import { reinstall } from './reinstall.ts';
import { setBmc } from './set-bmc.ts';
import { applyVerb } from './targets.ts';
import { type Rule, rules, trustBmc } from './verbs.ts';

const tags = ['hardware'];

/** A verb's two routes: for one machine, and for several. */
function machineVerbRoutes(
  api: Api,
  kind: Kind,
  verb: string,
  { summary, options, role }: { summary: string; options: z.ZodObject; role?: Role },
  act: (tx: Transaction, request: Targets & Consent) => Promise<Outcome[]>,
): void {
  const body = consent.extend(options.shape);
  const outcomes = z.object({ items: z.array(outcomeSchema) });
  const apply = (request: FastifyRequest, fields: Targets & Consent): Promise<Outcome[]> =>
    fields.dryRun ? request.db.transaction((tx) => act(tx, fields)) : transact(request, (tx) => act(tx, fields));
  api.post(
    `/hardware/:name/${verb}`,
    {
      config: { role },
      schema: { tags, summary, params: nameParams, body, response: responds(recordSchema(hardwareSchema)) },
    },
    async (request) => {
      const [outcome] = await apply(request, { ...request.body, hardware: [request.params.name] });
      return getRecord(request.db, kind, outcome?.id ?? request.params.name);
    },
  );
  api.post(
    `/hardware/${verb}`,
    { config: { role }, schema: { tags, summary, body: body.extend(targets.shape), response: responds(outcomes) } },
    async (request) => ({ items: await apply(request, request.body) }),
  );
}

/** `kind` is the Hardware kind with all its rules, which an answer's status needs. */
export function lifecycleRoutes(api: Api, kind: Kind, planning: Planning, bmcs: Bmcs): void {
  for (const verb of Object.keys(hardwareVerbs) as HardwareVerb[])
    machineVerbRoutes(api, kind, verb, hardwareVerbs[verb], (tx, request) =>
      applyVerb(tx, rules[verb] as Rule<unknown>, request),
    );
  machineVerbRoutes(api, kind, 'trust-bmc', { ...trustBmcOptions, role: 'admin' }, (tx, request) =>
    applyVerb(tx, trustBmc, request),
  );
  machineVerbRoutes(api, kind, 'set-bmc', setBmcVerb, (tx, request) => setBmc(tx, bmcs.names, request));
  machineVerbRoutes(api, kind, 'reinstall', reinstallOptions, (tx, request) => reinstall(tx, planning, request));

  api.post(
    '/hardware/:name/change-bmc-password',
    {
      schema: {
        tags,
        summary: "Change the password on a machine's BMC, and store it once it works",
        params: nameParams,
        body: passwordChange,
        response: responds(bmcCheckSchema),
      },
    },
    async ({ db, params, body }): Promise<BmcCheck> => {
      const machine = await requireRow(db, hardwareKind, params.name);
      const doubt = unconfirmedBmc(machine, bmcs.settings.allowed);
      if (!doubt) return changeBmcPassword(db, bmcs, machine, body.password);
      const { name, spec } = machine;
      return { name, address: spec.bmc?.address, result: 'refused', power: 'unknown', message: formatProblem(doubt) };
    },
  );
}
