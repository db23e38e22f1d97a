#!/usr/bin/env node
import { CommanderError } from 'commander';
import { printable } from '../cli/output.ts';
import { formatError, IngotError, messageOf } from '../schema/errors.ts';
import { createProgram } from './program.ts';

// As in `ingot hardware list | head`. A server whose terminal has gone must still stop its database.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE' && process.listenerCount('SIGTERM') === 0) process.exit();
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    console.error(`error: ${printable(error instanceof IngotError ? formatError(error) : messageOf(error))}`);
    if (process.env.INGOT_DEBUG) console.error(error);
    process.exitCode = 1;
  }
}
