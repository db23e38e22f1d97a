import type { Command } from 'commander';
import type { Identity } from '../../../contract/schema/access.ts';
import type { IngotRecord } from '../../../contract/schema/record.ts';
import { toYaml } from '../../../contract/schema/yaml.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { globals, printData, printWarnings } from '../output.ts';

export function addExportCommand(program: Command): void {
  program
    .command('export')
    .description('Print every record as YAML, with secrets masked. Applying it starts nothing. It is not a backup.')
    .option('--no-workflows', 'leave out the history of workflows')
    .addHelpText('after', examples('ingot export --no-workflows > site.yaml'))
    .action(async (query: { workflows: boolean }, command: Command) => {
      const { output } = globals(command);
      if (output === 'csv') command.error('error: an export is YAML or JSON');
      const client = connect();
      if ((await client.request<Identity>('GET', '/whoami')).role === 'viewer')
        printWarnings([{ message: "a viewer's export has no templates, and masks user-data and parameters" }]);
      const items: IngotRecord[] = [];
      for await (const record of client.lines<IngotRecord>('/export', { query })) {
        if (output === 'json') items.push(record);
        else process.stdout.write(`---\n${toYaml(record)}`);
      }
      if (output === 'json') printData(command, { items });
    });
}
