import { readFile } from 'node:fs/promises';

/** The pid and start time of a live process. A later process with the same pid has another start time. */
export async function identityOf(pid: number): Promise<string | undefined> {
  const stat = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '');
  const [state, ...fields] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const startTime = fields[18];
  return startTime && state !== 'Z' ? `${pid} ${startTime}` : undefined;
}
