import { CommanderError } from 'commander';
import { formatError, IngotError, messageOf, type Problem } from '../../contract/schema/errors.ts';
import { toYaml } from '../../contract/schema/yaml.ts';
import { type GlobalOptions, printable } from './output.ts';

/** Every request succeeded, but what the command waited for or checked did not. */
export class CommandFailure extends Error {
  constructor(
    readonly code: 'wait_timeout' | 'workflow_failed' | 'rollout_stopped' | 'claim_stopped' | 'check_failed',
    message: string,
  ) {
    super(message);
  }
}

function dataOf(error: unknown): { code: string; message: string; problems: Problem[] } {
  if (error instanceof IngotError) return error.toJSON();
  if (!(error instanceof CommanderError))
    return { code: error instanceof CommandFailure ? error.code : 'internal', message: messageOf(error), problems: [] };
  const message = error.code === 'commander.help' ? 'name a command' : error.message.replace(/^error: /, '');
  return { code: 'usage', message, problems: [] };
}

/**
 * Prints what a command threw, and returns the exit code. It goes to stderr in every format, so that stdout holds
 * only results, such as the workflow that failed.
 */
export function reportFailure(error: unknown, { output }: GlobalOptions): number {
  const isUsage = error instanceof CommanderError;
  if (isUsage && error.exitCode === 0) return 0;
  if (process.env.INGOT_DEBUG) console.error(error);
  const data = dataOf(error);
  if (output === 'json') console.error(JSON.stringify(data));
  else if (output === 'yaml') process.stderr.write(`---\n${toYaml(data)}`);
  else if (!isUsage || error.code !== 'commander.help')
    console.error(`error: ${printable(error instanceof IngotError ? formatError(error) : data.message)}`);
  return isUsage ? 2 : 1;
}
