import type { Command } from 'commander';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { parseBmcAddress } from '../../../contract/schema/bmc.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Hardware } from '../../../contract/schema/hardware.ts';
import type { Outcome } from '../../../contract/schema/lifecycle.ts';
import { setBmcVerb } from '../../../contract/schema/power.ts';
import { collect, readPassword } from '../arguments.ts';
import { connect } from '../connect.ts';
import { confirm, formatTable, globals } from '../output.ts';
import { addTargetCommand, machinesOf, targetsOf } from './targets.ts';

interface Flags {
  address?: string;
  username?: string;
  passwordFile?: string;
  within?: string[];
  dryRun?: boolean;
}

function reportedHost({ spec, status }: Hardware): string | undefined {
  if (!spec.bmc) return status.inventory?.bmc?.address;
  return spec.bmc.address === status.reportedBmc ? parseBmcAddress(spec.bmc.address)?.host : undefined;
}

/** Shows the addresses that the machines reported, and gives exactly those as subnets if the operator agrees. */
async function askAboutReported(command: Command, names: string[]): Promise<string[]> {
  const reports = (await machinesOf(command, connect(), names)).flatMap((machine) => {
    const host = reportedHost(machine);
    return host ? { name: machine.metadata.name, host } : [];
  });
  console.error(formatTable(reports.map(({ name, host }) => [name, `reports its BMC at ${host}`])));
  if (!(await confirm(command, 'The BMC password will go to these addresses. Are they all your BMCs?')))
    throw new IngotError('confirmation_required', 'nothing was changed');
  return reports.map(({ host }) => `${host}/${isIpv6(host) ? 128 : 32}`);
}

export function addSetBmcCommand(
  hardware: Command,
  report: (command: Command, outcomes: Outcome[], dryRun: boolean) => Promise<void>,
): void {
  const command = addTargetCommand(hardware.command('set-bmc'), setBmcVerb.summary, [
    'node-01 --address redfish://192.0.2.111 --username admin --password-file -',
    '--phase discovered --within 192.0.2.0/24 --username admin --password-file factory.txt',
    '-l rack=r1 --password-file new.txt',
  ])
    .option('--dry-run', 'say what would happen, and change nothing')
    .option('--address <url>', 'by default the one it has, or else ipmi:// and the address in its inventory')
    .option('--username <name>', 'by default the one it has')
    .option('--password-file <file>', 'its first line is the password; - is standard input')
    .option(
      '--within <subnet>',
      'where your BMCs are, which confirms the addresses reported there; repeatable',
      collect,
    );

  command.action(async (names: string[], { address, username, passwordFile, within, dryRun = false }: Flags) => {
    const { yes } = globals(command);
    const password = passwordFile && (await readPassword(passwordFile));
    const options = { ...targetsOf(command, names), address, username, password, dryRun, confirm: yes };
    const send = (subnets: string[] | undefined): Promise<{ items: Outcome[] }> =>
      connect().request('POST', '/hardware/set-bmc', { body: { ...options, within: subnets } });
    const { items } = await send(within).catch(async (error: unknown) => {
      const canAsk = process.stdin.isTTY && !yes;
      if (!(canAsk && error instanceof IngotError && error.code === 'confirmation_required')) throw error;
      return send(await askAboutReported(command, names));
    });
    await report(command, items, dryRun);
  });
}
