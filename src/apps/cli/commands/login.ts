import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import type { Command } from 'commander';
import type { Identity } from '../../../contract/schema/access.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { decodeText } from '../../../contract/schema/yaml.ts';
import { examples, readInput } from '../arguments.ts';
import { clientFor, connect, serverUrl } from '../connect.ts';
import { contextNamed, readContexts, writeContexts } from '../contexts.ts';
import { formatTime, print } from '../output.ts';

/** Never from an argument, which other users could see. */
async function readToken(): Promise<string> {
  if (!process.stdin.isTTY) return decodeText(await readInput('-')).trim() || (process.env.INGOT_TOKEN ?? '');
  process.stderr.write('Token: ');
  const unechoed = new Writable({ write: (_, __, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: unechoed, terminal: true });
  const token = await terminal.question('').catch(() => '');
  terminal.close();
  process.stderr.write('\n');
  return token.trim();
}

async function login(address: string, options: { name?: string; ca?: string }): Promise<void> {
  const url = serverUrl(address, 'the address');
  const ca = options.ca && decodeText(await readInput(options.ca), options.ca);
  const token = await readToken();
  if (!token) throw new IngotError('invalid', 'no token was given. Type it at the prompt, or pipe it in');
  const identity = await clientFor({ url, token, ca }).request<Identity>('GET', '/whoami');
  const name = options.name ?? new URL(url).host;
  const others = readContexts().contexts.filter((each) => each.name !== name);
  await writeContexts({ current: name, contexts: [...others, { name, url, token, ca }] });
  console.log(`Logged in to ${url} as ${identity.name} (${identity.role}). The context "${name}" is now current.`);
}

async function logout(given: string | undefined): Promise<void> {
  const all = readContexts();
  const wanted = given ?? all.current;
  if (!wanted) throw new IngotError('not_found', 'no context is current. See them with: ingot context list');
  const { name } = contextNamed(all, wanted);
  await writeContexts({
    current: all.current === name ? undefined : all.current,
    contexts: all.contexts.filter((each) => each.name !== name),
  });
  console.log(`Forgot the context "${name}". Its token is good until it expires or is revoked.`);
}

export function addLoginCommands(program: Command): void {
  program
    .command('login <url>')
    .description('Save a server and its token as a context, and make that current. The token is asked for or piped in.')
    .option('--name <name>', "the context's name, by default the server's")
    .option('--ca <file>', "the authority of the server's certificate, if the system does not trust it")
    .addHelpText('after', examples('ingot login https://ingot.example:42114 --name paris < alice.token'))
    .action(login);
  program.command('logout [context]').description('Forget a context, by default the current one.').action(logout);

  program
    .command('whoami')
    .description('Show the server in use, and the name and role of the token.')
    .action(async (_: unknown, command: Command) => {
      const client = connect();
      const identity = await client.request<Identity>('GET', '/whoami');
      print(command, { url: client.url, ...identity }, [identity], {
        server: () => client.url,
        name: ({ name }) => name,
        role: ({ role }) => role,
        expires: ({ expiresAt }) => formatTime(expiresAt) ?? 'never',
      });
    });

  const context = program.command('context').description('The servers that you have logged in to.');
  context
    .command('list')
    .description('List contexts.')
    .action((_: unknown, command: Command) => {
      const { current, contexts } = readContexts();
      const items = contexts.map(({ name, url }) => ({ name, url, current: name === current }));
      print(command, { items }, items, {
        name: ({ name }) => name,
        server: ({ url }) => url,
        current: (item) => (item.current ? 'yes' : undefined),
      });
    });
  context
    .command('use <name>')
    .description('Make a context current. INGOT_CONTEXT chooses one for a single command.')
    .action(async (name: string) => {
      const all = readContexts();
      const { url } = contextNamed(all, name);
      await writeContexts({ ...all, current: name });
      console.log(`Now using ${url}`);
    });
}
