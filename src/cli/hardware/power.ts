import { setTimeout as sleep } from 'node:timers/promises';
import { Argument, type Command, Option } from 'commander';
import { recordPath } from '../../client/client.ts';
import { bootDevice } from '../../protocol/actions/power.ts';
import {
  type BmcCheck,
  type CheckOptions,
  type PowerOptions,
  type PowerRequestView,
  powerOptions,
} from '../../schema/bmc.ts';
import { IngotError } from '../../schema/errors.ts';
import { hardwareSchema } from '../../schema/hardware.ts';
import { readPassword } from '../arguments.ts';
import { connect } from '../connect.ts';
import { CommandFailure } from '../failure.ts';
import { confirm, globals, print, printable } from '../output.ts';
import { addTargetCommand, keyHeader, machinesOf } from './targets.ts';

const AT_ONCE = 64;

/** In the order of `items`. */
async function forEach<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const queue = items.entries();
  const lane = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await work(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, lane));
  return results;
}

const dataOf = <Item>(names: string[], items: Item[]): unknown => (names.length === 1 ? items[0] : { items });

async function check(command: Command, names: string[], body: CheckOptions, isStatus: boolean): Promise<void> {
  const client = connect();
  const machines = await machinesOf(command, client, names, !isStatus);
  const checks = await forEach(machines, ({ metadata }) =>
    client.request<BmcCheck>('POST', recordPath(hardwareSchema, metadata.id, 'check-bmc'), { body }),
  );
  const isBad = ({ result }: BmcCheck): boolean => result !== 'ok' && (result !== 'no-bmc' || names.length > 0);
  const bad = checks.filter(isBad).sort((a, b) => a.result.localeCompare(b.result));
  // Of hundreds of rows, the last stay on the screen.
  const rows = isStatus ? checks : [...checks.filter((each) => !isBad(each)), ...bad];
  print(command, dataOf(names, checks), rows, {
    name: ({ name }) => name,
    ...(!isStatus && { bmc: ({ address }: BmcCheck) => address, result: ({ result }: BmcCheck) => result }),
    power: ({ power }) => power,
    detail: ({ result, message }) => (isStatus && result === 'no-bmc' ? 'it has no BMC' : message),
  });
  if (bad.length === 0) return;
  const counts = [...new Set(bad.map(({ result }) => result))].map(
    (trouble) => `${bad.filter(({ result }) => result === trouble).length} ${trouble}`,
  );
  throw new CommandFailure('check_failed', `${bad.length} of ${checks.length} could not be read: ${counts.join(', ')}`);
}

async function changePasswords(command: Command, names: string[], file: string): Promise<void> {
  const body = { password: await readPassword(file) };
  const client = connect();
  const changes = await forEach(await machinesOf(command, client, names), ({ metadata }) =>
    client.request<BmcCheck>('POST', recordPath(hardwareSchema, metadata.id, 'change-bmc-password'), { body }),
  );
  print(command, dataOf(names, changes), changes, {
    name: ({ name }) => name,
    result: ({ result }) => result,
    detail: ({ message }) => message,
  });
  const bad = changes.filter(({ result }) => result !== 'ok' && (result !== 'no-bmc' || names.length > 0));
  if (bad.length > 0)
    throw new IngotError(
      'failed',
      `${bad.length} of ${changes.length} keep their stored password. Put that right, and run this again`,
    );
}

async function change(command: Command, names: string[], body: PowerOptions, wait: boolean): Promise<void> {
  const client = connect();
  const machines = await machinesOf(command, client, names);
  const inUse = machines.filter(({ status }) => status.phase === 'in-use').map(({ metadata }) => metadata.name);
  if (names.length === 0 && inUse.length > 0 && body.operation !== 'on' && body.operation !== 'auto') {
    const warning = `this cuts the power of ${inUse.length} machines that are in use: ${inUse.join(', ')}`;
    if (!(await confirm(command, `${warning}. Go on?`)))
      throw new IngotError('confirmation_required', `${warning}. To confirm, pass --yes`);
  }
  const pathOf = (id: string): string => recordPath(hardwareSchema, id, 'power');
  const asked = await forEach(machines, async ({ metadata: { id, name } }) => {
    const request = await client
      .request<PowerRequestView>('POST', pathOf(id), { body, headers: keyHeader(command, `/${id}`) })
      .catch((error: unknown): PowerRequestView => {
        if (!(error instanceof IngotError && error.code === 'conflict')) throw error;
        return { id: '', operation: body.operation, state: 'failed', message: error.message };
      });
    return { name, hardwareId: id, ...request };
  });
  const ended = await forEach(asked, async (request) => {
    let said = '';
    for (let pause = 100; wait && request.state === 'pending'; pause = Math.min(1000, pause * 1.5)) {
      await sleep(pause);
      const { items } = await client.request<{ items: PowerRequestView[] }>('GET', pathOf(request.hardwareId));
      const long = { state: 'done', message: 'this request ended some time ago' };
      Object.assign(request, items.find(({ id }) => id === request.id) ?? long);
      const isProgress = request.state === 'pending' && request.message !== said && asked.length === 1;
      if (isProgress && !globals(command).output) console.error(printable(`${request.name}: ${request.message}`));
      said = request.message;
    }
    return request;
  });
  print(command, dataOf(names, ended), ended, {
    name: ({ name }) => name,
    result: ({ state }) => state,
    detail: ({ message }) => message,
  });
  const failed = ended.filter(({ state }) => state === 'failed');
  if (failed.length > 0)
    throw new IngotError(
      'failed',
      ended.length === 1 ? `${failed[0]?.message}` : `${failed.length} of ${ended.length} failed`,
    );
}

export function addPowerCommands(hardware: Command): void {
  const operation = new Argument('<operation>', 'auto gives a machine in the pool back to the reconciler');
  const power = hardware
    .command('power')
    .addArgument(operation.choices([...powerOptions.shape.operation.options, 'status']));
  addTargetCommand(power, 'Switch machines through their BMCs, and wait until each shows the new state.', [
    'status -l rack=r1',
    'cycle node-01 --boot network',
  ])
    .addOption(new Option('--boot <device>', 'with on or cycle: what to boot this once').choices(bootDevice.options))
    .option('--no-wait', 'store the request and return')
    .option('--idempotency-key <key>', 'the same command with the same key resets nothing again')
    .action((operation: PowerOptions['operation'] | 'status', names: string[], { boot, wait }) =>
      operation === 'status' ? check(power, names, {}, true) : change(power, names, { operation, boot }, wait),
    );

  const checkBmc = hardware.command('check-bmc');
  addTargetCommand(
    checkBmc,
    'Log in to BMCs, by default to all, and say which do not work and why. This changes no power.',
    ['', '-l rack=r1 -o csv'],
  )
    .option('--retry-login', 'try a password once more that the BMC has refused twice')
    .option('--trust-certificate', 'pin the certificate that the BMC shows now')
    .action((names: string[], { retryLogin, trustCertificate }: CheckOptions) =>
      check(checkBmc, names, { retryLogin, trustCertificate }, false),
    );

  const changePassword = hardware.command('change-bmc-password');
  addTargetCommand(changePassword, 'Change the password on BMCs, and store it for each on which it then works.', [
    '-l rack=r1 --password-file new.txt',
  ])
    .requiredOption('--password-file <file>', 'its first line is the new password; - is standard input')
    .action((names: string[], { passwordFile }) => changePasswords(changePassword, names, passwordFile));
}
