import { reinstallOptions } from '../../contract/schema/lifecycle.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Api } from '../../platform/http/api.ts';
import type { WorkflowKind } from '../workflows/kind.ts';
import { reinstall } from './reinstall.ts';
import { verbRoutes } from './routes.ts';

export function reinstallRoutes(api: Api, db: Database, workflows: WorkflowKind): void {
  verbRoutes(api, db, 'reinstall', reinstallOptions, (tx, request, actor) => reinstall(tx, workflows, request, actor));
}
