import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type KeyStatus, type RotateRequest, secretSchema } from '../../../contract/schema/secret.ts';
import { recordPath } from '../../client/client.ts';
import { collectPair, examples, type Pair, readPairs } from '../arguments.ts';
import { connect } from '../connect.ts';
import { print, printData } from '../output.ts';
import { addKindCommand } from '../records.ts';

async function set(name: string, pairs: Pair[], _: unknown, command: Command): Promise<void> {
  const client = connect();
  // The line break that ends a one-line file is not part of the password.
  const given = Object.entries(await readPairs(pairs)).map(([key, value]) => [
    key,
    typeof value === 'string' ? value.replace(/^(.*)\r?\n$/, '$1') : value,
  ]);
  const before = await client.get(secretSchema, name).catch((error: unknown) => {
    if (!(error instanceof IngotError && error.code === 'not_found')) throw error;
  });
  const body = { metadata: before?.metadata, spec: { data: { ...before?.spec.data, ...Object.fromEntries(given) } } };
  const record = await client.request('PUT', recordPath(secretSchema, name), { body });
  if (!printData(command, record)) console.log(`Stored ${given.map(([key]) => key).join(', ')} in the secret ${name}`);
}

function showKeys(command: Command, status: KeyStatus): void {
  print(command, status, status.items, {
    id: ({ id }) => id,
    state: ({ state }) => state,
    values: ({ values }) => values,
    file: ({ held }) => (held ? status.file : 'missing'),
  });
}

function addKeyCommands(program: Command): void {
  const key = program.command('key').description('The keys that encrypt secrets in the database.');
  key
    .command('list')
    .description("List the keys' ids, and how many stored values need each.")
    .action(async (_: unknown, command: Command) => showKeys(command, await connect().request('GET', '/keys')));
  key
    .command('rotate')
    .description('Encrypt every secret again under a new key. The server goes on working meanwhile.')
    .option('--prepare', 'only add the next key to the file, so that it can be copied to other hosts first')
    .option('--lost', 'start a new key although the current one is missing; its values must be applied again')
    .action(async (body: RotateRequest, command: Command) => {
      const status = await connect().request<KeyStatus>('POST', '/keys/rotate', { body });
      showKeys(command, status);
      const next = body.prepare ? 'then run: ingot key rotate' : 'and take a new backup.';
      console.error(`Copy ${status.file} to any other host that runs a replica, ${next}`);
    });
}

export function addSecretCommands(program: Command): void {
  addKindCommand(program, {
    schema: secretSchema,
    example: 'rack-1',
    columns: {
      name: ({ metadata }) => metadata.name,
      keys: ({ spec }) => Object.keys(spec.data).join(','),
      missing: ({ status }) => status.missing?.join(','),
    },
  })
    .command('set')
    .description('Store values in a Secret, which is created if need be. Its other keys stay.')
    .argument('<name>')
    .argument(
      '<key=value...>',
      'KEY=@FILE reads a file and KEY=@- standard input, which other users cannot see',
      collectPair,
    )
    .addHelpText('after', examples('ingot secret set rack-1 bmc=@password.txt'))
    .action(set);
  addKeyCommands(program);
}
