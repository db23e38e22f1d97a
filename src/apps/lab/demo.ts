import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { IngotError } from '../../contract/schema/errors.ts';
import { Client } from '../client/client.ts';
import { signInLink } from '../client/sign-in-link.ts';
import { debianImage } from './images/debian.ts';
import { Lab } from './lab.ts';
import type { Machine } from './machine.ts';
import { apiPort, ingotProgram } from './server.ts';
import { until } from './until.ts';

export interface DemoOptions {
  keep?: boolean;
  firmware: 'bios' | 'uefi';
}

const workflow = 'install';
const greeting = 'echo "hostname: $(hostname)"; . /etc/os-release; echo "$PRETTY_NAME, Linux $(uname -r)"; df -h /';

function note(message: string): void {
  console.log(`    ${message}`);
}

class Stages {
  private readonly seconds = new Map<string, number>();

  async run<T>(title: string, work: () => Promise<T>): Promise<T> {
    console.log(`==> ${title}`);
    const start = performance.now();
    const result = await work();
    this.seconds.set(title, (performance.now() - start) / 1000);
    return result;
  }

  print(): void {
    const total = [...this.seconds.values()].reduce((sum, seconds) => sum + seconds, 0);
    console.log('\nTime of each stage');
    for (const [title, seconds] of [...this.seconds, ['Total', total] as const]) {
      note(`${title.padEnd(40)}${seconds.toFixed(1).padStart(7)} s`);
    }
  }
}

async function showProgress(lab: Lab): Promise<void> {
  const args = [ingotProgram, 'workflow', 'wait', workflow];
  const cli = lab.network.spawn(process.execPath, args, { env: lab.server.environment, stdio: ['ignore', 1, 2] });
  const [status] = await once(cli, 'exit');
  if (status !== 0) throw new IngotError('failed', 'The install did not succeed');
}

async function provision(lab: Lab, stages: Stages, { firmware }: DemoOptions): Promise<[Machine, url: string]> {
  const image = await stages.run('Build a Debian cloud image', debianImage);
  const machine = await lab.addMachine({ firmware, bmc: true });
  await stages.run('Start the server, create the records', async () => {
    await lab.startServer();
    // The lab has no route out.
    await lab.register(machine, {}, { gateway: 'none' });
    await lab.install(machine, workflow, image);
    note(`Hardware ${machine.name} at ${machine.address}; Workflow ${workflow} from the template linux`);
  });
  const url = `http://127.0.0.1:${await lab.network.forward(apiPort)}`;
  note(`Watch it in the web console: ${(await signInLink(new Client(url, lab.server.token))).url}`);
  await stages.run('Netboot the blank machine', async () => {
    const speed = lab.accelerator === 'kvm' ? 'KVM' : 'software emulation, because KVM is not available';
    note(`${firmware.toUpperCase()}, ${machine.hardware.memoryMiB} MB of RAM, under ${speed}`);
    note(`Its console: ${machine.consolePath}`);
    await until('Ingot to switch the machine on', 300, () => machine.isOn || undefined);
    note(`Ingot has switched it on through its BMC, ${machine.bmc?.spec.address}`);
    await machine.waitForConsole('starting the agent');
  });
  await stages.run('Install, reboot and run cloud-init', () => showProgress(lab));
  const output = await stages.run('Log in over SSH', () => lab.ssh(machine, greeting));
  stages.print();
  console.log(`\n$ ssh debian@${machine.address} '${greeting}'\n${output.trimEnd()}`);
  return [machine, url];
}

async function printAccessDetails(lab: Lab, machine: Machine, url: string): Promise<void> {
  const ssh = join(lab.directory, 'ssh');
  const words = [...lab.network.enter, ...lab.sshCommand(machine)];
  await writeFile(ssh, `#!/bin/sh\nexec ${words.join(' ')} "$@"\n`, { mode: 0o755 });
  console.log(`
Everything stays up until you press Ctrl-C. In another terminal:
    export INGOT_URL=${url} INGOT_TOKEN=${lab.server.token}
    ${ingotProgram} console
    ${ingotProgram} hardware list
    ${ingotProgram} workflow events ${workflow}
    ${process.env.SUDO_USER ? 'sudo ' : ''}${ssh}
The server's log: ${lab.server.logPath}`);
}

/** Provisions a virtual machine from blank disk to SSH login, with the real server and CLI. */
export async function demo(options: DemoOptions): Promise<void> {
  const interrupted = new Promise<undefined>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(undefined));
  });
  const stages = new Stages();
  const lab = await stages.run('Build the boot image', () => Lab.create(note));
  try {
    const installed = await Promise.race([interrupted, provision(lab, stages, options)]);
    if (!installed) {
      process.exitCode = 130;
    } else if (options.keep) {
      await printAccessDetails(lab, ...installed);
      await interrupted;
    }
  } catch (error) {
    console.error(lab.report());
    throw error;
  } finally {
    await lab.close();
  }
}
