import type { Command } from 'commander';
import { type ErasureResult, erasureResult } from '../../../contract/protocol/erasure.ts';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import { bootFileLines } from '../../../contract/schema/boot-files.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import {
  type Hardware,
  type HardwareSpec,
  type HardwareStatus,
  hardwareSchema,
  macsOf,
  staticAddress,
} from '../../../contract/schema/hardware.ts';
import { powerCycleRequest } from '../../../contract/schema/project-use.ts';
import type { RecordEvent } from '../../../contract/schema/record.ts';
import { lastWipeOf, WIPE_RESULT_WORDS, wipeCaveat, wipeWords } from '../../../contract/schema/wipes.ts';
import { recordPath } from '../../client/client.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { addBootCommands } from '../hardware/boot.ts';
import { addCheckCommand } from '../hardware/check.ts';
import { addErasuresCommand, detailOf } from '../hardware/erasures.ts';
import { addInventoryCommand } from '../hardware/inventory.ts';
import { addPowerCommands } from '../hardware/power.ts';
import { addRecoveryKeyCommand } from '../hardware/recovery-key.ts';
import { identityColumn, identityRows } from '../hardware/tpm.ts';
import { addVerbCommands } from '../hardware/verbs.ts';
import { type Cell, formatTable, formatTime, print, printData } from '../output.ts';
import {
  addFileOptions,
  addKindCommand,
  addTableOptions,
  applyFiles,
  type KindView,
  printRecords,
} from '../records.ts';

const labelsOf = ({ metadata }: Hardware): string =>
  Object.entries(metadata.labels)
    .map((pair) => pair.join('='))
    .join(',');
const addressOf = ({ spec, status }: Hardware): Cell => staticAddress(spec) ?? status.address;
const phaseOf = ({ spec, status }: Hardware): string =>
  [
    status.phase,
    wipeCaveat(status)?.replace(/.+/, '($&)'),
    spec.protected && '(protected)',
    spec.cordoned && '(cordoned)',
    status.heldAt && '(held)',
    status.check && '(being checked)',
  ]
    .filter(Boolean)
    .join(' ');

const words = (...all: Cell[]): string => all.filter(Boolean).join('  ');

function lastWipe(status: HardwareStatus): Cell {
  const { wipe, unwiped } = status;
  const result = lastWipeOf(status);
  if (wipe?.state === 'due') return `under way (${wipeWords(wipe.quick)})`;
  const done = result && `${WIPE_RESULT_WORDS[result]}, at ${formatTime(wipe?.finishedAt)}`;
  return [done, unwiped && 'accepted with --no-wipe, so not wiped'].filter(Boolean).join('; later ');
}

function bmcOf({ spec, status: { hasBmc, inventory } }: Hardware): Cell {
  if (hasBmc) return 'managed by the site';
  return spec.bmc?.address ?? (inventory?.bmc && `none set; the machine reports ${inventory.bmc.address}`);
}

const DISK_RESULTS: Record<ErasureResult, string> = { erased: 'Erased', cleared: 'Quick-wiped', failed: 'Not erased' };

function describe(hardware: Hardware): string {
  const { metadata, spec, status } = hardware;
  const { installed, agent, inventory, wipe, power } = status;
  const damage = installed?.damagedBy ? `; ${installed.damagedBy} has begun to overwrite it` : '';
  const rows: Cell[][] = [
    ['Name', metadata.name],
    ['ID', metadata.id],
    ['Labels', labelsOf(hardware)],
    ['MAC', macsOf(spec).join(', ')],
    ...identityRows(hardware),
    ['Address', addressOf(hardware)],
    ['Firmware', spec.firmware ?? status.firmware],
    ...bootFileLines(spec, status).map((line) => ['Boot file', line]),
    ['Phase', phaseOf(hardware)],
    ['Claim', status.claim?.name],
    // A project is told nothing of wipes, and an empty row would read as "never wiped".
    ...[
      wipe?.message ? ['Wipe failed', wipe.message] : ['Last wipe', lastWipe(status)],
      ['Wipe waits', powerCycleRequest(metadata.name, spec, status)],
    ].filter(([, value]) => value),
    ['BMC', bmcOf(hardware)],
    [
      'Power',
      [
        power && `${power.state} at ${formatTime(power.at)}`,
        power?.failure ? `failed to ${power.failure}` : power?.message,
        power?.tls === 'old' && 'its BMC speaks only old TLS',
        spec.power && `kept ${spec.power}`,
      ]
        .filter(Boolean)
        .join('; '),
    ],
    ['Installed', installed && `${formatTime(installed.at)} by ${installed.workflow}${damage}`],
    ...(installed
      ? [
          ['Template', `${installed.template}, revision ${installed.templateRevision}`],
          ['Image', installed.imageDigest],
          ['Started by', installed.startedBy],
        ]
      : []),
    ['Workflow', status.workflow],
    ['Agent', agent && `${agent.connected ? 'connected' : 'gone'} since ${formatTime(agent.since)}`],
    ['Machine', inventory && `${inventory.cpuThreads} x ${inventory.cpuModel}, ${formatBytes(inventory.memory)}`],
    ...(inventory?.system
      ? [
          [
            'System',
            words(
              inventory.system.vendor,
              inventory.system.product,
              inventory.system.serial && `serial ${inventory.system.serial}`,
            ),
          ],
        ]
      : []),
    ...(status.standing === 'discovered' && status.discovery?.resembles
      ? [['May be', status.discovery.resembles]]
      : []),
    ...(inventory?.nics ?? []).map((nic) => [
      'Port',
      words(nic.name, nic.mac, nic.speed && `${nic.speed} Mbit/s`, nic.switch && `to ${nic.switch} ${nic.port}`),
    ]),
    ...(inventory?.disks ?? []).map(({ device, size, model, serial }) => [
      'Disk',
      words(device, formatBytes(size), model, serial && `serial ${serial}`),
    ]),
    ...(status.erasures ?? []).map((erasure) => {
      const { device, serial, method, at } = erasure;
      const result = erasureResult(erasure);
      return [DISK_RESULTS[result], words(serial || device, method, formatTime(at), detailOf({ ...erasure, result }))];
    }),
  ];
  return formatTable(rows);
}

const view: KindView<HardwareSpec, HardwareStatus> = {
  schema: hardwareSchema,
  example: 'node-01',
  describe,
  filters: { phase: 'only those in this phase, or in these with commas between' },
  columns: {
    name: ({ metadata }) => metadata.name,
    mac: ({ spec }) => macsOf(spec)[0],
    address: addressOf,
    phase: phaseOf,
    power: ({ status }) => status.power?.state,
    workflow: ({ status }) => status.workflow,
    labels: labelsOf,
  },
  moreColumns: identityColumn,
};

async function findBy(filter: 'mac' | 'ip', value: string): Promise<Hardware> {
  const [found] = (await connect().list(hardwareSchema, { [filter]: value })).items;
  if (!found)
    throw new IngotError('not_found', `no hardware has ${value}. See what there is with: ingot hardware list`);
  return found;
}

/** Returns `ingot hardware`, for more verbs. */
export function addHardwareCommands(program: Command): Command {
  const hardware = addKindCommand(program, view);

  addTableOptions(addFileOptions(hardware.command('push')))
    .description('Create or update Hardware records. This touches no machine.')
    .addHelpText(
      'after',
      examples('ingot hardware push --file rack-1.yaml', 'ingot hardware push --file delivery.xlsx --dry-run'),
    )
    .action((_: unknown, command: Command) => applyFiles(command, { kind: hardwareSchema.kind }));

  const lookUp = (verb: string, what: string, example: string, find: (value: string) => Promise<Hardware>): void => {
    hardware
      .command(`${verb} <${verb}...>`)
      .description(`Show machines by ${what}.`)
      .option('-d, --details', 'print the whole record, as --output json does')
      .hook('preAction', (command) => {
        if (command.opts().details) command.setOptionValue('output', 'json');
      })
      .addHelpText('after', examples(`ingot hardware ${verb} ${example}`))
      .action(async (values: string[], _: unknown, command: Command) =>
        printRecords(command, view, await Promise.all(values.map(find))),
      );
  };
  lookUp('id', 'id', '0b0e7c0c-6f3a-4f0e-9a55-3c1d2f6f7a10', (id) => connect().get(hardwareSchema, id));
  lookUp('mac', 'any of their MACs, in any usual spelling', '52-54-00-12-34-56', (mac) => findBy('mac', mac));
  lookUp('ip', 'any of their static addresses', '192.0.2.11', (ip) => findBy('ip', ip));

  hardware.commands
    .find((command) => command.name() === 'delete')
    ?.option(
      '--force',
      'also one that is in use or busy; its workflow is cancelled, and its disks and power stay as they are',
    );
  addVerbCommands(hardware);
  addPowerCommands(hardware);
  addCheckCommand(hardware);
  addInventoryCommand(hardware);
  addErasuresCommand(hardware);
  addRecoveryKeyCommand(hardware);
  addBootCommands(hardware);

  hardware
    .command('events <name>')
    .description(
      "Show what has happened to a machine. A project gets none of these events: see its claim's, and `explain`.",
    )
    .addHelpText('after', examples('ingot hardware events node-01'))
    .action(async (name: string, _: unknown, command: Command) => {
      const { items } = await connect().pages<RecordEvent>('/events', { kind: hardwareSchema.kind, name });
      print(command, { items }, items, {
        time: ({ at }) => formatTime(at),
        type: ({ type }) => type,
        message: ({ message }) => message,
      });
    });

  hardware
    .command('agent-env <name>')
    .description(
      "Print the variables with which ingot-agent, as a plain process, does this machine's work. They end with your token, and with the machine's release.",
    )
    .addHelpText('after', examples('env $(ingot hardware agent-env node-01) ingot-agent --disk /dev/sda=disk.img'))
    .action(async (name: string, _: unknown, command: Command) => {
      const variables = await connect().request<Record<string, string>>(
        'POST',
        recordPath(hardwareSchema, name, 'agent-env'),
      );
      if (!printData(command, variables)) for (const pair of Object.entries(variables)) console.log(pair.join('='));
    });
  return hardware;
}
