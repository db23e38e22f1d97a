import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type Workflow, workflowSchema } from '../../../contract/schema/workflow.ts';
import { type Client, recordPath } from '../../client/client.ts';
import { connect } from '../connect.ts';
import { isTable, printable } from '../output.ts';
import { printRecords } from '../records.ts';
import { workflowView } from './view.ts';

async function listUnconfirmed(client: Client, selector: string): Promise<Workflow[]> {
  const { items } = await client.list(workflowSchema, { selector, state: 'pending,running' });
  const waiting = items.filter(({ status }) => status.awaitingConfirmation);
  if (waiting.length === 0) throw new IngotError('not_found', `no workflow with ${selector} waits for confirmation`);
  return waiting;
}

export async function confirmWorkflows(
  names: string[],
  { selector }: { selector?: string },
  command: Command,
): Promise<void> {
  if (names.length > 0 === Boolean(selector)) command.error('error: name workflows, or choose them with --selector');
  const client = connect();
  // All are looked up first, so that a mistyped name confirms none.
  const chosen = selector
    ? await listUnconfirmed(client, selector)
    : await Promise.all(names.map((name) => client.get(workflowSchema, name)));
  const confirmed: Workflow[] = [];
  for (const { metadata, status } of chosen) {
    confirmed.push(await client.request<Workflow>('POST', recordPath(workflowSchema, metadata.id, 'confirm')));
    const machines = Object.values(status.workers).map(({ hardware }) => hardware);
    if (isTable(command))
      console.log(printable(`Confirmed ${metadata.name}: it may cut the power of ${machines.join(', ')}`));
  }
  if (!isTable(command)) printRecords(command, workflowView, confirmed);
}
