import type { Command } from 'commander';
import { examples } from '../arguments.ts';
import { addFileOptions, addTableOptions, applyFiles } from '../records.ts';

export function addApplyCommand(program: Command): void {
  addTableOptions(addFileOptions(program.command('apply')))
    .description("Create or update all the records in some files, or none of them. Tinkerbell's files are taken too.")
    .addHelpText(
      'after',
      examples(
        'ingot apply -f rack-1.yaml -f install.yaml',
        'ingot hardware list -o yaml | ingot apply -f - --dry-run',
      ),
    )
    .action((_: unknown, command: Command) => applyFiles(command));
}
