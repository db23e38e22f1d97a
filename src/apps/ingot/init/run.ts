import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { buildBootImage } from '../../../../worker-agent/os/build.ts';
import { isLoopback, isWildcard } from '../../../contract/schema/addresses.ts';
import type { Checkup } from '../../../contract/schema/checkup.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { type NetworkSpec, networkSchema } from '../../../contract/schema/network.ts';
import { toYaml } from '../../../contract/schema/yaml.ts';
import { checkBootFiles, checkPrivileges } from '../../../features/netboot/index.ts';
import { defaultDataDir } from '../../../platform/system/directories.ts';
import { connect } from '../../cli/connect.ts';
import { confirm, printable } from '../../cli/output.ts';
import type { Client } from '../../client/client.ts';
import { runningVersion } from '../local-server.ts';
import { planNetwork } from './network.ts';
import { asker, type InitOptions } from './options.ts';
import { chooseSshKeys } from './ssh-keys.ts';
import { storeNetwork, storeSshKeys, withTemporaryServer } from './store.ts';

async function localServer(): Promise<Client | undefined> {
  const client = connect();
  const { hostname } = new URL(client.url);
  if (!isLoopback(hostname) && !isWildcard(hostname))
    throw new IngotError('invalid', `INGOT_URL names ${hostname}. Run "ingot init" on the server's host, without it`);
  return (await runningVersion(client)) ? client : undefined;
}

/** Checks the running server, or else whether this user could start one. */
async function checkupOf(server: Client | undefined, dataDir: string, spec: NetworkSpec): Promise<Checkup> {
  if (server) return server.request('POST', '/checkup', { query: { probe: false } });
  return {
    dataDir,
    findings: [await checkPrivileges(spec.assignAddress ?? false), ...(await checkBootFiles(dataDir))],
  };
}

async function awaitServing(server: Client, name: string): Promise<void> {
  for (let tries = 1; ; tries++) {
    const { served, reason, servers } = (await server.get(networkSchema, name)).status;
    if (served) return console.log(`The server answers on ${name}`);
    if (servers.length > 0 || tries === 300)
      throw new IngotError('failed', `${name} is stored, but not served: ${reason}. The server keeps trying`);
    await sleep(100);
  }
}

function nextSteps(
  start: string | undefined,
  name: string,
  { dhcp, discovery }: NetworkSpec,
  hasKeys: boolean,
): string[] {
  const keys = hasKeys ? '' : ' -p sshKeys=@KEY.pub';
  const findMachine = discovery?.enabled
    ? [
        'Netboot a machine, and see what it has:',
        '  ingot hardware inventory --phase discovered',
        'Give it a name, and install it:',
        '  ingot hardware register MAC --name node-01',
      ]
    : [
        'Netboot a machine, and see its MAC:',
        '  ingot network seen',
        'Put that MAC in a Hardware record, and install the machine:',
        '  ingot hardware push --file node-01.yaml',
      ];
  return [
    ...(start ? ['Start the server:', `  ${start}`] : []),
    ...(dhcp.mode === 'external' ? ["Point the site's DHCP server at Ingot:", `  ingot network config ${name}`] : []),
    ...findMachine,
    `  ingot workflow create -t linux -r node-01 -p image=URL${keys} --wait`,
  ];
}

export async function init(options: InitOptions, command: Command): Promise<void> {
  const server = await localServer();
  const ask = asker(command);
  const spec = await planNetwork(options, ask);
  const keys = await chooseSshKeys(options.sshKey, ask);
  const { dataDir, findings } = await checkupOf(server, resolve(options.dataDir), spec);
  const faults = findings.filter(({ result }) => result === 'failed');
  // `init` builds only the x86-64 boot image.
  const fixable = faults.filter(({ arch }) => arch === 'x86_64');
  const build = options.build && fixable.length > 0;

  const plan = [
    `\nNetwork ${options.name}:`,
    toYaml(spec).trimEnd().replace(/^/gm, '  '),
    ...keys.map((key) => `SSH key for installed systems: ${key.replace(/AAAA\S+(\S{8})/, '...$1')}`),
    ...(build ? [`Boot image: to be built in ${dataDir}`] : []),
  ];
  console.log(printable(`${plan.join('\n')}\n`));
  for (const fault of faults) {
    if (fault.check === 'network' || (build && fixable.includes(fault))) continue;
    console.error(`warning: ${fault.check}: ${fault.message}. ${fault.remedy}`);
  }
  if (options.dryRun) return;
  if (!(await confirm(command, 'Go ahead?')))
    throw new IngotError('confirmation_required', 'nothing was changed. To go ahead without being asked, add --yes');

  if (build) {
    const { kernelVersion } = await buildBootImage({ dataDir, log: console.log });
    console.log(`Built the boot image, with Linux ${kernelVersion}`);
  }
  let { name } = options;
  const store = async (client: Client): Promise<void> => {
    name = await storeNetwork(client, name, spec);
    await storeSshKeys(client, keys);
  };
  await (server ? store(server) : withTemporaryServer(dataDir, store));
  if (server) await awaitServing(server, name);

  const quoted = /^[\w/.-]+$/.test(dataDir) ? dataDir : `'${dataDir.replaceAll("'", "'\\''")}'`;
  const start = `ingot server${dataDir === defaultDataDir() ? '' : ` --data-dir ${quoted}`}`;
  const steps = nextSteps(server ? undefined : start, name, spec, keys.length > 0).join('\n');
  // Under sudo, only root can read the admin token.
  console.log(`\nNext:\n${process.env.SUDO_USER ? steps.replace(/^ {2}/gm, '  sudo ') : steps}`);
}
