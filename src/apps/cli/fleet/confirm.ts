import type { Command } from 'commander';
import type { IngotRecord } from '../../../contract/schema/record.ts';
import { recordPath } from '../../client/client.ts';
import { connect } from '../connect.ts';
import { confirmed } from '../output.ts';
import { type FleetView, report, type Summary, withWait } from './follow.ts';
import type { verbsOf } from './options.ts';

export function addConfirmVerb<Spec, Status extends Summary>(
  verb: ReturnType<typeof verbsOf>,
  view: FleetView<Spec, Status>,
): void {
  const description = 'Let it cut the power of machines that may be running a system. This names them, and asks first.';
  withWait(verb('confirm <name>', description, `confirm ${view.example}`)).action(
    async (name: string, _: unknown, command: Command) => {
      const client = connect();
      const path = recordPath(view.schema, name, 'confirm');
      const record = await confirmed(command, (confirm) =>
        client.request<IngotRecord<Spec, Status>>('POST', path, { body: { confirm } }),
      );
      await report(command, client, view, record);
    },
  );
}
