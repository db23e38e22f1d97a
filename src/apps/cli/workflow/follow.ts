import { stripVTControlCharacters } from 'node:util';
import type { Command } from 'commander';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import type { RecordEvent } from '../../../contract/schema/record.ts';
import { type LogEntry, workflowSchema } from '../../../contract/schema/workflow.ts';
import { recordPath } from '../../client/client.ts';
import { connect } from '../connect.ts';
import { type Columns, formatTime, globals, print, printable } from '../output.ts';
import { reconnecting } from '../requests.ts';

interface Feed<Item> {
  route: string;
  cursor(item: Item): string | number;
  columns: Columns<Item>;
  /** For a person, as each item arrives. */
  show(item: Item): void;
}

/** Followed, JSON comes as one value on each line; otherwise as `{items: [...]}`. */
async function read<Item>(
  command: Command,
  name: string,
  follow: boolean | undefined,
  feed: Feed<Item>,
): Promise<void> {
  const { output = 'table' } = globals(command);
  if (follow && output !== 'table' && output !== 'json')
    command.error(`error: --follow cannot print ${output}; use -o json`);
  const client = connect();
  const path = recordPath(workflowSchema, (await client.get(workflowSchema, name)).metadata.id, feed.route);
  const items: Item[] = [];
  let after: string | number | undefined;
  for await (const item of reconnecting(() => client.lines<Item>(path, { query: { follow, after } }))) {
    after = feed.cursor(item);
    if (output === 'table') feed.show(item);
    else if (follow) console.log(JSON.stringify(item));
    else items.push(item);
  }
  if (output !== 'table' && !follow) print(command, { items }, items, feed.columns);
}

export function showEvents(name: string, { follow }: { follow?: boolean }, command: Command): Promise<void> {
  return read<RecordEvent>(command, name, follow, {
    route: 'events',
    cursor: ({ id }) => id,
    columns: { time: ({ at }) => at, type: ({ type }) => type, message: ({ message }) => message },
    show: ({ at, type, message }) => console.log(printable(`${formatTime(at)}  ${type.padEnd(18)}  ${message}`)),
  });
}

export function showLogs(name: string, { follow }: { follow?: boolean }, command: Command): Promise<void> {
  let heading = '';
  let lineIsOpen = false;
  const note = (text: string): void => {
    console.log(`${lineIsOpen ? '\n' : ''}${printable(text)}`);
    lineIsOpen = false;
  };
  return read<LogEntry>(command, name, follow, {
    route: 'logs',
    cursor: ({ cursor }) => cursor,
    columns: {
      task: ({ task }) => task,
      action: ({ action }) => action,
      attempt: ({ attempt }) => attempt,
      text: ({ text }) => text,
    },
    show({ task, action, attempt, omittedBytes, text }) {
      const own = `==> ${task} / ${action}${attempt > 1 ? ` (attempt ${attempt})` : ''}`;
      if (own !== heading) note(own);
      heading = own;
      if (omittedBytes) note(`[${formatBytes(omittedBytes)} of output left out]`);
      process.stdout.write(
        process.stdout.isTTY ? printable(stripVTControlCharacters(text).replace(/\r\n?/g, '\n')) : text,
      );
      lineIsOpen = !text.endsWith('\n');
    },
  });
}
