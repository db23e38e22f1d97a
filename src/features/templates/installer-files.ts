import { readFileSync } from 'node:fs';
import { BOOT_HINT, BOOT_HINT_VENDOR } from '../../contract/protocol/boot-hint.ts';
import { type InstallerBoot, MARK_OFFSET, STAGE_PREFIX } from '../../contract/protocol/installer.ts';
import type { SystemFile } from '../../contract/protocol/network-files.ts';
import { choosesBoot } from '../../contract/schema/bmc.ts';
import { packagePath } from '../../platform/system/package.ts';
import type { ReportTarget } from './first-boot/format.ts';
import { keyfilesOf } from './first-boot/network/keyfiles.ts';
import { networkdFilesOf } from './first-boot/network/networkd.ts';
import { portNamingFiles } from './first-boot/network/port-names.ts';
import { shellWord } from './helpers.ts';
import type { MachineFact, MachineView } from './plan.ts';

// What a distribution's installer is given besides its answer file. The scripts themselves are in installer/.

/** The facts of a machine that go into the script. */
export const INSTALLER_FACTS: MachineFact[] = ['network'];

/** One attempt of an installer action. */
export interface InstallerSettings {
  machine: MachineView;
  input: { answers: string; path?: string; hooks?: 'debian'; disks?: unknown[] };
  /** Differs from that of every other attempt, and is no secret. */
  id: string;
  /** Where it reports. Each holds the attempt's token. */
  urls: string[];
  /** Absent if nothing waits for the installed system's report. */
  firstBoot?: ReportTarget;
}

const shipped = (name: string): string => readFileSync(packagePath('installer', name), 'utf8');

const bootArgument = ({ id }: InstallerSettings): string => `ingot_install=${id}`;

const marksOf = ({ id, input: { disks = [undefined] } }: InstallerSettings): string[] =>
  disks.map((_, index) => `ingot-disk-${index}-${id}`);

function writerOf(name: string, files: SystemFile[]): string {
  const calls = files.map(
    ({ path, mode, content }) =>
      `  put ${shellWord(path)} ${mode.toString(8)} '${Buffer.from(content).toString('base64')}'\n`,
  );
  return `${name}() {\n${calls.join('') || '  :\n'}}\n`;
}

export function installerScript(settings: InstallerSettings): string {
  const { machine, urls, firstBoot } = settings;
  const variables = {
    boot_argument: bootArgument(settings),
    urls: urls.join(' '),
    stage_prefix: STAGE_PREFIX,
    marks: marksOf(settings).join(' '),
    mark_block: String(MARK_OFFSET / 4096),
    has_bmc: choosesBoot(machine.bmc) ? 'yes' : '',
    hint_partition: `${BOOT_HINT.partition}-${BOOT_HINT_VENDOR}`,
    hint_loader: `${BOOT_HINT.loader}-${BOOT_HINT_VENDOR}`,
    report_urls: firstBoot?.urls.join(' ') ?? '',
    report_token: firstBoot?.token ?? '',
  };
  const naming = portNamingFiles(machine.network);
  return [
    '#!/bin/sh\n',
    ...Object.entries(variables).map(([name, value]) => `${name}=${shellWord(value)}\n`),
    writerOf('networkd_files', [...networkdFilesOf(machine.network), ...naming]),
    writerOf('network_manager_files', [...keyfilesOf(machine.network), ...naming]),
    shipped('ingot-installer'),
  ].join('');
}

export function installerBoot(settings: InstallerSettings): InstallerBoot {
  const { answers, path, hooks } = settings.input;
  return {
    files: [
      { path: '/ingot/installer', content: installerScript(settings), executable: true },
      ...(hooks ? [{ path: '/ingot/hooks', content: shipped(`${hooks}-hooks`), executable: true }] : []),
      ...(path ? [{ path, content: answerFile(answers) }] : []),
    ],
    args: [bootArgument(settings), ...(hooks ? ['rdinit=/ingot/hooks', 'priority=critical'] : [])],
    marks: marksOf(settings),
  };
}

/** Installers take a byte order mark for part of the first line, and run a file's scripts with their carriage returns. */
export const answerFile = (answers: string): string => answers.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
