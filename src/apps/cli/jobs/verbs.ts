// The verbs that claims and rollouts share.
import type { Command } from 'commander';
import type { IngotRecord } from '../../../contract/schema/record.ts';
import { recordPath } from '../../client/client.ts';
import { connect } from '../connect.ts';
import { confirmed } from '../output.ts';
import { type AddVerb, withTimeout, withWait } from '../verbs.ts';
import { follow, type JobsView, report, type Summary } from './follow.ts';

/** Calls the route that is named like the command, asks if the server wants a confirmation, and prints the record. */
export async function runConfirmed<Spec, Status extends Summary>(
  command: Command,
  view: JobsView<Spec, Status>,
  name: string,
  body: object = {},
): Promise<void> {
  const client = connect();
  const path = recordPath(view.schema, name, command.name());
  const record = await confirmed(command, (confirm) =>
    client.request<IngotRecord<Spec, Status>>('POST', path, { body: { ...body, confirm } }),
  );
  await report(command, client, view, record);
}

export const withDirectDownload = (command: Command): Command =>
  command.option('--direct-download', 'let each machine fetch a URL image itself, instead of the server once for all');

export function addConfirmVerb<Spec, Status extends Summary>(verb: AddVerb, view: JobsView<Spec, Status>): void {
  const description = 'Let it cut the power of machines that may be running a system. This names them, and asks first.';
  withWait(verb('confirm <name>', description, `confirm ${view.example}`)).action(
    (name: string, _: unknown, command: Command) => runConfirmed(command, view, name),
  );
}

export function addWaitVerb<Spec, Status extends Summary>(
  verb: AddVerb,
  view: JobsView<Spec, Status>,
  description: string,
): void {
  withTimeout(verb('wait <name>', description, `wait ${view.example}`), view.schema.noun).action(
    async (name: string, { timeout }: { timeout?: number }, command: Command) => {
      const client = connect();
      await follow(command, client, view, await client.get(view.schema, name), timeout);
    },
  );
}
