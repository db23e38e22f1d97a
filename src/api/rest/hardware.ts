import { z } from 'zod';
import type { Database } from '../../db/database.ts';
import { hardwareKind } from '../../hardware/kind.ts';
import { setProtected, unpin } from '../../hardware/status.ts';
import { getRecord, requireRow } from '../../records/store.ts';
import { hardwareSchema } from '../../schema/hardware.ts';
import { recordSchema } from '../../schema/record.ts';
import { type Api, nameParams, responds } from './api.ts';

/** The variables with which an agent works for a machine. `host` is the name by which the caller reached the server. */
export type AgentEnvironment = (hardwareId: string, host: string) => Record<string, string>;

export function hardwareRoutes(api: Api, db: Database, agentEnvironment: AgentEnvironment): void {
  const tags = ['hardware'];
  const verb = (name: string, summary: string, act: (reference: string) => Promise<void>): void => {
    api.post(
      `/hardware/:name/${name}`,
      { schema: { tags, summary, params: nameParams, response: responds(recordSchema(hardwareSchema)) } },
      async ({ params }) => {
        await act(params.name);
        return getRecord(db, hardwareKind, params.name);
      },
    );
  };
  verb('protect', 'Have a machine refuse workflows', (reference) => setProtected(db, reference, true));
  verb('unprotect', 'Let a machine take workflows again', (reference) => setProtected(db, reference, false));
  verb('unpin', 'Forget which disks its device paths meant', (reference) => unpin(db, reference));

  api.post(
    '/hardware/:name/agent-env',
    {
      schema: {
        tags,
        summary: 'Issue the environment for an agent that runs as a plain process',
        params: nameParams,
        response: responds(z.record(z.string(), z.string())),
      },
    },
    async ({ params, hostname }) =>
      agentEnvironment((await requireRow(db, hardwareKind, params.name)).id, hostname.replace(/^\[|\]$/g, '')),
  );
}
