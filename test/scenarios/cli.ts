import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Launch } from '../support/processes.ts';
import type { TestServer } from '../support/server.ts';

/** An operator's terminal. Command lines are split at spaces, and files are in the server's scratch directory. */
export function terminal(server: TestServer, options?: Launch) {
  const attempt = (line: string) => server.cli(line.split(' '), options);
  /** Its output. Fails if the command does. */
  const run = async (line: string) => {
    const { code, stdout, stderr } = await attempt(line);
    if (code !== 0) throw new Error(`ingot ${line} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  };
  return {
    attempt,
    run,
    json: async (line: string) => JSON.parse(await run(`${line} -o json`)),
    async save(name: string, content: string | Buffer) {
      await writeFile(join(server.directory, name), content);
      return join(server.directory, name);
    },
  };
}

export type Terminal = ReturnType<typeof terminal>;

/** The rows of a printed table, by heading in lower case. */
export function rowsOf(table: string): Record<string, string>[] {
  const [headings, ...rows] = table
    .trimEnd()
    .split('\n')
    .map((line) => line.split(/ {3,}/));
  return rows.map((cells) => Object.fromEntries(headings.map((heading, at) => [heading.toLowerCase(), cells[at]])));
}
