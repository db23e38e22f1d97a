import { IngotError } from '../../contract/schema/errors.ts';
import {
  checkReportSchema,
  type HardwareCheck,
  hardwareCheckOptions,
  hardwareCheckSchema,
} from '../../contract/schema/hardware-check.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { type Api, transact } from '../../platform/http/api.ts';
import { routes } from '../../platform/http/route.ts';
import { requireRow } from '../../platform/records/store.ts';
import type { Bmcs } from '../bmc/index.ts';
import { type HardwareRow, hardwareKind } from '../hardware/index.ts';
import { reportOf } from './report.ts';
import { requireOwnBmc, startCheck } from './start.ts';
import { type CheckRow, cancelCheck, readCheck } from './store.ts';
import { viewOf } from './view.ts';

async function requireCheck(db: Queryable, { id, name }: HardwareRow): Promise<CheckRow> {
  const check = await readCheck(db, id);
  if (!check) throw new IngotError('not_found', `${name} has had no check. Run: ingot hardware check ${name}`);
  return check;
}

const view = async (db: Queryable, machine: HardwareRow): Promise<HardwareCheck> =>
  viewOf(await requireCheck(db, machine), machine.name);

export function checkRoutes(api: Api, bmcs: Bmcs): void {
  const route = routes(api, 'hardware');
  const response = hardwareCheckSchema;
  route(
    'POST /hardware/:name/check',
    "Try a machine's power, boot device, virtual media, netboot and inventory",
    {
      description: 'Answers at once. It replaces the last check; GET shows how it ends.',
      body: hardwareCheckOptions,
      response,
    },
    async (request) => {
      const machine = await requireRow(request.db, hardwareKind, request.params.name);
      await requireOwnBmc(bmcs, machine);
      return transact(request, async (tx) => {
        await startCheck(tx, machine.id, request.body);
        return view(tx, machine);
      });
    },
  );
  route('GET /hardware/:name/check', "A machine's latest hardware check", { response }, async ({ db, params }) =>
    view(db, await requireRow(db, hardwareKind, params.name)),
  );
  route(
    'POST /hardware/:name/cancel-check',
    "Stop a machine's hardware check, which then puts the machine back as it was",
    { response },
    async ({ db, params }) => {
      const machine = await requireRow(db, hardwareKind, params.name);
      await cancelCheck(db, machine.id);
      return view(db, machine);
    },
  );
  route(
    'GET /hardware/:name/check-report',
    "The report of a machine's latest hardware check. It holds no secret, serial number, name or address",
    { response: checkReportSchema },
    async ({ db, params }) => {
      const machine = await requireRow(db, hardwareKind, params.name);
      return reportOf(db, await requireCheck(db, machine), machine);
    },
  );
}
