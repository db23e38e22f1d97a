import type { Command } from 'commander';
import { type Explanation, formatExplanation } from '../../../contract/schema/explain.ts';
import { hardwareSchema } from '../../../contract/schema/hardware.ts';
import { recordPath } from '../../client/client.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { formatTime, isTable, print, printable } from '../output.ts';

const SHOWN = 20;

export function addExplainCommand(hardware: Command): void {
  hardware
    .command('explain <name|mac>')
    .description('Say how far a machine got in its latest boot, what should have followed, and what to try.')
    .option('--all', `show the whole timeline, not its last ${SHOWN} entries`)
    .addHelpText('after', examples('ingot hardware explain node-17', 'ingot hardware explain 52:54:00:12:34:56'))
    .action(async (name: string, { all }: { all?: boolean }, command: Command) => {
      const explanation = await connect().request<Explanation>('GET', recordPath(hardwareSchema, name, 'explain'));
      const { timeline, macs } = explanation;
      const forPeople = isTable(command);
      if (forPeople) {
        console.log(printable(formatExplanation(explanation)));
        if (timeline.length === 0) return;
        console.log();
      }
      print(command, explanation, forPeople && !all ? timeline.slice(-SHOWN) : timeline, {
        time: ({ at }) => formatTime(at),
        ...(forPeople && macs.length === 1 ? {} : { mac: ({ mac }) => mac }),
        stage: ({ stage }) => stage,
        message: ({ message }) => message,
      });
    });
}
