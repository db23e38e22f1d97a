import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type Hardware, hardwareSchema } from '../../../contract/schema/hardware.ts';
import type { Targets } from '../../../contract/schema/lifecycle.ts';
import type { Client } from '../../client/client.ts';
import { examples } from '../arguments.ts';

/** Has a command take machines by name, by selector or by phase. `usages` follow its name in the examples. */
export function addTargetCommand(command: Command, description: string, usages: string[]): Command {
  return command
    .argument('[names...]')
    .description(description)
    .option('-l, --selector <labels>', 'instead of names: the machines whose labels match, such as rack=r1')
    .option('--phase <phases>', 'instead of names: the machines in this phase, such as discovered')
    .addHelpText('after', examples(...usages.map((usage) => `ingot hardware ${command.name()} ${usage}`.trim())));
}

export function targetsOf(command: Command, names: string[], mayBeAll = false): Targets {
  const { selector, phase } = command.opts<Targets>();
  const ways = Number(names.length > 0) + Number(Boolean(selector || phase));
  if (ways > 1 || (ways === 0 && !mayBeAll))
    command.error('error: name machines, or choose them with --selector or --phase');
  return names.length > 0 ? { hardware: names } : { selector, phase };
}

export async function machinesOf(
  command: Command,
  client: Client,
  names: string[],
  mayBeAll = false,
): Promise<Hardware[]> {
  const { hardware, ...query } = targetsOf(command, names, mayBeAll);
  if (hardware) {
    const named = await Promise.all(hardware.map((name) => client.get(hardwareSchema, name)));
    return [...new Map(named.map((machine) => [machine.metadata.id, machine])).values()];
  }
  const { items } = await client.list(hardwareSchema, query);
  if (items.length === 0)
    throw new IngotError('not_found', 'no machine matches. See what there is with: ingot hardware list');
  return items;
}
