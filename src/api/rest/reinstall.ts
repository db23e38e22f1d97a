import type { Database } from '../../db/database.ts';
import { reinstall } from '../../lifecycle/reinstall.ts';
import { reinstallOptions } from '../../schema/lifecycle.ts';
import type { WorkflowKind } from '../../workflows/kind.ts';
import type { Api } from './api.ts';
import { verbRoutes } from './hardware.ts';

export function reinstallRoutes(api: Api, db: Database, workflows: WorkflowKind): void {
  verbRoutes(api, db, 'reinstall', reinstallOptions, (tx, request, actor) => reinstall(tx, workflows, request, actor));
}
