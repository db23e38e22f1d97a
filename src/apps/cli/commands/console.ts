import type { Command } from 'commander';
import { signInLink } from '../../client/sign-in-link.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { printData } from '../output.ts';

export function addConsoleCommand(program: Command): void {
  program
    .command('console')
    .description(
      'Print a link that signs a browser in to the web console with your role. It works once, for 15 minutes.',
    )
    .addHelpText('after', examples('ingot console', 'xdg-open "$(ingot console)"'))
    .action(async (_, command: Command) => {
      const link = await signInLink(connect());
      if (!printData(command, link)) console.log(link.url);
    });
}
