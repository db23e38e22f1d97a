import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Command } from 'commander';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import type { ServerInstallation } from '../../../features/recovery/index.ts';
import { defaultKeyFile } from '../../../platform/secrets/key-file.ts';
import { examples } from '../../cli/arguments.ts';
import { confirm, printData } from '../../cli/output.ts';
import { addServerOptions } from '../local-server.ts';

interface Options {
  dataDir: string;
  keyFile?: string;
}

async function withInstallation<T>(
  options: Options,
  purpose: 'backup' | 'restore',
  work: (installation: ServerInstallation) => Promise<T>,
): Promise<T> {
  const dataDir = resolve(options.dataDir);
  const keyFile = resolve(options.keyFile ?? defaultKeyFile(dataDir));
  const { withDatabase } = await import('../../server/offline.ts');
  return withDatabase(dataDir, purpose, (url) => work({ url, dataDir, keyFile }));
}

async function runBackup(target: string, options: Options, command: Command): Promise<void> {
  const dated = `ingot-${new Date().toISOString().replace(/:|\.\d+/g, '')}.tar`;
  const existing = statSync(target, { throwIfNoEntry: false });
  if (target === '-' || (existing && !existing.isFile() && !existing.isDirectory()))
    command.error('error: a backup goes to a file or a directory');
  const file = resolve(existing?.isDirectory() ? join(target, dated) : target);
  const { backUp } = await import('../../../features/recovery/index.ts');
  const { bytes, imageStore } = await withInstallation(options, 'backup', (installation) => backUp(installation, file));
  if (printData(command, { file, bytes, imageStore })) return;
  console.log(
    `Wrote ${file} (${formatBytes(bytes)}). It holds the keys and the admin token, so keep it as you would them.`,
  );
  if (imageStore) console.log(`It does not hold the images that are in ${imageStore}. Back up that bucket too.`);
}

const AFTER_RESTORE = 'It will cancel unfinished workflows, and hold every machine until: ingot hardware resume';

async function runSnapshot(options: Options, command: Command): Promise<void> {
  const { restoreSnapshot } = await import('../../../features/recovery/index.ts');
  // Like a backup, this needs a database that exists, and works whether or not a server is using it.
  await withInstallation(options, 'backup', restoreSnapshot);
  if (printData(command, { snapshot: true })) return;
  console.log(`Marked the database as restored. Now start the server.\n${AFTER_RESTORE}`);
}

async function runRestore(
  file: string | undefined,
  options: Options & { snapshot?: boolean },
  command: Command,
): Promise<void> {
  if (options.snapshot && file === undefined) return runSnapshot(options, command);
  if (options.snapshot || file === undefined) command.error('error: give either the file of a backup or --snapshot');
  const { restore } = await import('../../../features/recovery/index.ts');
  const manifest = await withInstallation(options, 'restore', (installation) =>
    restore(installation, resolve(file), (question) => confirm(command, question)),
  );
  if (printData(command, manifest)) return;
  console.log(`Restored the backup of ${manifest.createdAt}. Now start the server.`);
  console.log(AFTER_RESTORE);
}

export function addBackupCommands(program: Command): void {
  addServerOptions(program.command('backup'), 'data-dir', 'key-file')
    .description(
      'Write the database, the keys and the images that are not in S3 to one file. The server may be running.',
    )
    .argument('[file]', 'a file, or a directory for one with the time in its name', '.')
    .addHelpText(
      'after',
      examples('ingot backup /srv/backups', 'DATABASE_URL=postgres://db.example/ingot ingot backup ingot.tar'),
    )
    .action(runBackup);
  addServerOptions(program.command('restore [file]'), 'data-dir', 'key-file')
    .description('Put a backup in place of the database. The server must be stopped, and will then hold every machine.')
    .option('--snapshot', 'instead of a file: the database and the data directory have come back from a disk snapshot')
    .addHelpText('after', examples('ingot restore ingot.tar', 'ingot restore --snapshot'))
    .action(runRestore);
}
