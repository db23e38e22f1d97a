import { type Command, InvalidArgumentError } from 'commander';
import { IngotError, type Problem } from '../../../contract/schema/errors.ts';
import { OPERATOR_SIGNS, type Selector } from '../../../contract/schema/fleet.ts';
import type { IngotRecord, KindSchema } from '../../../contract/schema/record.ts';
import type { Client } from '../../client/client.ts';
import { examples } from '../arguments.ts';
import { printWarnings } from '../output.ts';

interface Demand {
  field: string;
  op: string;
  value: string;
}

function collectDemand(text: string, earlier: Demand[] = []): Demand[] {
  const [, field, sign, value] = /^\s*(?:inventory\.)?(\w+)\s*([<>!]=|[<>=~])\s*(.+)$/.exec(text) ?? [];
  const [op] = Object.entries(OPERATOR_SIGNS).find(([, each]) => each === sign) ?? [];
  if (!op || !value) throw new InvalidArgumentError('Write FIELD, then one of >= <= > < = != ~, then a value.');
  return [...earlier, { field: `inventory.${field}`, op, value }];
}

export interface SelectorOptions {
  selector?: string;
  match?: Demand[];
}

export function addSelectorOptions(command: Command): Command {
  return command
    .option('-l, --selector <labels>', 'the machines whose labels match, such as rack=r1,role!=storage')
    .option(
      '--match <test>',
      "a demand on the inventory, such as 'memory>=64GiB' or vendor~dell; repeatable",
      collectDemand,
    );
}

export function selectorOf({ selector, match }: SelectorOptions): Selector | undefined {
  return match ? ({ labels: selector, match } as Selector) : selector;
}

/** Gives the function that adds a verb of this kind. */
export function verbsOf(parent: Command): (usage: string, description: string, ...lines: string[]) => Command {
  return (usage, description, ...lines) =>
    parent
      .command(usage)
      .description(description)
      .addHelpText('after', examples(...lines.map((line) => `ingot ${parent.name()} ${line}`)));
}

/** Stores a record that a command made from its flags: a new one, or the one at `path`. */
export async function submit<Spec, Status>(
  client: Client,
  { plural }: KindSchema<Spec, Status>,
  body: { metadata: object; spec: object },
  { path, quiet }: { path?: string; quiet?: boolean } = {},
): Promise<IngotRecord<Spec, Status>> {
  const { warnings, ...record } = await client
    .request<IngotRecord<Spec, Status> & { warnings?: Problem[] }>(path ? 'PUT' : 'POST', path ?? `/${plural}`, {
      body,
    })
    .catch((error: unknown) => {
      if (error instanceof IngotError) error.problems.forEach(dropLine);
      throw error;
    });
  warnings?.forEach(dropLine);
  if (!quiet) printWarnings(warnings);
  return record;
}

/** The lines of a request that a command made up would mean nothing to its user. */
function dropLine(problem: Problem): void {
  if (!problem.file) problem.line = undefined;
}
