import { resolve } from 'node:path';
import type { Command } from 'commander';
import { type Endpoint, isLoopback } from '../../../contract/schema/addresses.ts';
import { type Checkup, type Finding, failed, ok } from '../../../contract/schema/checkup.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { examples } from '../../cli/arguments.ts';
import { connect } from '../../cli/connect.ts';
import { CommandFailure } from '../../cli/failure.ts';
import { print } from '../../cli/output.ts';
import { addServerOptions, runningVersion } from '../local-server.ts';

interface Options {
  dataDir: string;
  imageStore?: string;
  apiAddr: Endpoint;
  agentAddr: Endpoint;
  bootAddr: Endpoint;
  probe: boolean;
}

async function runChecks({ dataDir, imageStore, apiAddr, agentAddr, bootAddr, probe }: Options): Promise<Finding[]> {
  const client = connect();
  const version = await runningVersion(client);
  if (!version) {
    const noServer = failed(
      'server',
      `none answers at ${client.url}, so no network was checked`,
      'Start it with "ingot server", or set INGOT_URL',
    );
    if (!isLoopback(new URL(client.url).hostname)) return [noServer];
    const { preflight } = await import('../../server/preflight.ts');
    const addresses = { api: apiAddr, agent: agentAddr, boot: bootAddr };
    return [
      noServer,
      ...(await preflight({ dataDir: resolve(dataDir), databaseUrl: process.env.DATABASE_URL, imageStore, addresses })),
    ];
  }
  const running = ok('server', `Ingot ${version} answers at ${client.url}`);
  try {
    return [running, ...(await client.request<Checkup>('POST', '/checkup', { query: { probe } })).findings];
  } catch (error) {
    if (!(error instanceof IngotError && error.code === 'unavailable')) throw error;
    return [running, failed('database', error.message, "Start PostgreSQL, and read the server's log")];
  }
}

export function addDoctorCommand(program: Command): void {
  const doctor = program
    .command('doctor')
    .summary('Check the database, ports, privileges, boot files and networks.')
    .description(
      'Check the database, image store, ports, privileges, boot files and networks, and look for other DHCP servers. ' +
        'A running server checks itself. With none, the flags say what server to check this host for. Exits 1 if a check fails.',
    )
    .option('--no-probe', "send no DHCP request on the Networks' interfaces");
  addServerOptions(doctor, 'data-dir', 'image-store', 'api-addr', 'agent-addr', 'boot-addr')
    .addHelpText('after', examples('ingot doctor', 'ingot doctor --no-probe -o json'))
    .action(async (options: Options, command: Command) => {
      const findings = await runChecks(options);
      print(command, { findings }, findings, {
        check: ({ check }) => check,
        result: ({ result }) => result,
        finding: ({ message, remedy }) => (remedy ? `${message}. ${remedy}` : message),
      });
      const faults = findings.filter(({ result }) => result === 'failed');
      if (faults.length > 0)
        throw new CommandFailure('check_failed', `${faults.length} of ${findings.length} checks failed`);
    });
}
