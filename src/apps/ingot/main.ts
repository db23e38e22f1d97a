#!/usr/bin/env node
import type { Command } from 'commander';
import { reportFailure } from '../cli/failure.ts';
import { globals } from '../cli/output.ts';
import { createProgram } from './program.ts';

// Exit quietly on a closed pipe, as in `ingot hardware list | head`. A server goes on, since it must stop its database.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE' && process.listenerCount('SIGTERM') === 0) process.exit();
});

/** Commander would print a usage error itself, as text, before it throws it. */
function withoutOwnErrors(command: Command): Command {
  command.commands.forEach(withoutOwnErrors);
  return command.configureOutput({ outputError: () => undefined });
}

const program = withoutOwnErrors(createProgram());
try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error, globals(program));
}
