import type { ChildProcess } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemPath } from '../../../worker-agent/os/command.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import { packagePath } from '../../platform/system/package.ts';
import { isRunning, type PrivateNetwork, stop } from './network.ts';
import { until } from './until.ts';

export const apiPort = 42114;
export const ingotProgram = packagePath('dist/ingot.js');

/** The real `ingot server`, with a private database, on its default ports inside the lab's network. */
export class LabServer {
  readonly dataDir: string;
  readonly logPath: string;
  private process?: ChildProcess;

  constructor(
    private readonly network: PrivateNetwork,
    private readonly directory: string,
  ) {
    this.dataDir = join(directory, 'data');
    this.logPath = join(directory, 'server.log');
  }

  /** Without the variables that could point the server or the CLI at a real installation. */
  get environment(): NodeJS.ProcessEnv {
    const inherited = Object.keys(process.env).filter((name) =>
      /^(INGOT_|DATABASE_URL$|PG|(https?|all)_proxy$)/i.test(name),
    );
    const unset = Object.fromEntries(inherited.map((name) => [name, undefined]));
    return {
      ...process.env,
      ...unset,
      XDG_STATE_HOME: join(this.directory, 'state'),
      XDG_CONFIG_HOME: join(this.directory, 'config'),
    };
  }

  get token(): string {
    return readFileSync(join(this.dataDir, 'admin.token'), 'utf8').trim();
  }

  get log(): string {
    return readFileSync(this.logPath, 'utf8');
  }

  /** The programs in `programsDir` come first on its PATH. */
  async start(flags: string[] = [], programsDir?: string): Promise<void> {
    const log = openSync(this.logPath, 'a');
    const path = `PATH=${programsDir ? `${programsDir}:` : ''}${systemPath}`;
    const args = [path, process.execPath, ingotProgram, 'server', '--data-dir', this.dataDir, ...flags];
    const server = this.network.spawn('env', args, { env: this.environment, stdio: ['ignore', log, log] });
    closeSync(log);
    this.process = server;
    await until('the server to be ready', 120, () => {
      if (!isRunning(server)) throw new IngotError('failed', `The server did not start:\n${this.log}`);
      const probe = ['wget', '-Y', 'off', '-qO-', `http://127.0.0.1:${apiPort}/readyz`];
      return this.network.run('busybox', probe).catch(() => undefined);
    });
  }

  async stop(): Promise<void> {
    if (this.process) await stop(this.process);
  }
}
