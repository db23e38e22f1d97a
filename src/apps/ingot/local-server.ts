import type { Command } from 'commander';
import type { Client } from '../client/client.ts';

/** Gives a command some of the flags of `ingot server`, with their variables and defaults. */
export function addServerOptions(command: Command, ...names: string[]): Command {
  const server = command.parent?.commands.find((each) => each.name() === 'server');
  for (const option of server?.options ?? []) if (names.includes(option.name())) command.addOption(option);
  return command;
}

/** The version of the server that answers there, even if it has lost its database. */
export async function runningVersion({ url }: Client): Promise<string | undefined> {
  try {
    const response = await fetch(`${url}/healthz`, { signal: AbortSignal.timeout(10_000) });
    return ((await response.json()) as { version?: string }).version;
  } catch {
    return undefined;
  }
}
