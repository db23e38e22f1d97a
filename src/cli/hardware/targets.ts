import type { Command } from 'commander';
import type { Targets } from '../../schema/lifecycle.ts';
import { examples } from '../arguments.ts';

/** Adds a command that takes machines by name, by selector or by phase. */
export function addTargetCommand(parent: Command, usage: string, description: string, ...lines: string[]): Command {
  return parent
    .command(`${usage} [names...]`)
    .description(description)
    .option('-l, --selector <labels>', 'in place of names: the machines whose labels match, such as rack=r1')
    .option('--phase <phases>', 'in place of names: the machines in this phase, such as discovered')
    .addHelpText('after', examples(...lines.map((line) => `ingot hardware ${line}`)));
}

export function targetsOf(command: Command, names: string[]): Targets {
  const { selector, phase } = command.opts<Targets>();
  if (names.length > 0 === Boolean(selector || phase))
    command.error('error: name machines, or choose them with --selector or --phase');
  return names.length > 0 ? { hardware: names } : { selector, phase };
}

export function keyHeader(command: Command): Record<string, string> | undefined {
  const { idempotencyKey } = command.opts<{ idempotencyKey?: string }>();
  return idempotencyKey === undefined ? undefined : { 'idempotency-key': encodeURIComponent(idempotencyKey) };
}
