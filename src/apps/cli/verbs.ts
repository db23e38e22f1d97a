import type { Command } from 'commander';
import { durationArgument, examples } from './arguments.ts';

/** Adds a subcommand, such as `create <name>`. Each example is what follows `ingot NOUN`. */
export type AddVerb = (usage: string, description: string, ...examples: string[]) => Command;

export function verbAdder(parent: Command): AddVerb {
  return (usage, description, ...lines) =>
    parent
      .command(usage)
      .description(description)
      .addHelpText('after', examples(...lines.map((line) => `ingot ${parent.name()} ${line}`)));
}

export const withWait = (command: Command): Command => command.option('-w, --wait', 'show its progress until it ends');

export const withTimeout = (command: Command, noun: string): Command =>
  command.option('--timeout <duration>', `stop waiting after this long; the ${noun} is not affected`, durationArgument);

export const withQuick = (command: Command): Command =>
  command.option('--quick', 'clear only partition tables and signatures; fast, but the data stays readable');
