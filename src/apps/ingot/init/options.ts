import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { DhcpMode } from '../../../contract/schema/network.ts';
import { globals } from '../../cli/output.ts';

export interface InitOptions {
  dataDir: string;
  interface?: string;
  address?: string;
  mode?: DhcpMode;
  range?: string;
  gateway?: string;
  nameserver?: string[];
  discovery?: boolean;
  name: string;
  sshKey?: string | false;
  build: boolean;
  dryRun?: boolean;
}

export interface Question {
  text: string;
  /** The flag that answers it. */
  flag: string;
  /** Taken on an empty answer, and when nobody is asked. */
  proposal?: string;
  choices?: readonly string[];
}

export type Ask = (question: Question) => Promise<string>;

export function asker(command: Command): Ask {
  return async ({ text, flag, proposal, choices }) => {
    const question = choices ? `${text} (${choices.join(', ')})` : text;
    if (globals(command).yes || !process.stdin.isTTY)
      return proposal ?? command.error(`error: give ${flag}. ${question}`);
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    try {
      for (;;) {
        const answer = (await terminal.question(`${question}${proposal ? ` [${proposal}]` : ''}: `)).trim() || proposal;
        if (answer && (choices?.includes(answer) ?? true)) return answer;
      }
    } catch {
      throw new IngotError('confirmation_required', 'stopped; nothing was changed');
    } finally {
      terminal.close();
    }
  };
}
