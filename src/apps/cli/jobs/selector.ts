import { type Command, InvalidArgumentError } from 'commander';
import { OPERATOR_SIGNS, type Selector } from '../../../contract/schema/fleet.ts';

interface InventoryTest {
  field: string;
  op: string;
  value: string;
}

function collectTest(text: string, earlier: InventoryTest[] = []): InventoryTest[] {
  const [, field, sign, value] = /^\s*(?:inventory\.)?(\w+)\s*([<>!]=|[<>=~])\s*(.+)$/.exec(text) ?? [];
  const [op] = Object.entries(OPERATOR_SIGNS).find(([, each]) => each === sign) ?? [];
  if (!op || !value) throw new InvalidArgumentError('Write FIELD, then one of >= <= > < = != ~, then a value.');
  return [...earlier, { field: `inventory.${field}`, op, value }];
}

export interface SelectorOptions {
  selector?: string;
  match?: InventoryTest[];
}

export function addSelectorOptions(command: Command): Command {
  return command
    .option('-l, --selector <labels>', 'the machines whose labels match, such as rack=r1,role!=storage')
    .option(
      '--match <test>',
      "a test of the inventory, such as 'memory>=64GiB' or vendor~dell; repeatable",
      collectTest,
    );
}

export function selectorOf({ selector, match }: SelectorOptions): Selector | undefined {
  return match ? ({ labels: selector, match } as Selector) : selector;
}
