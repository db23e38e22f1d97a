import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import { join } from 'node:path';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { stop } from '../network.ts';
import type { Chassis } from './chassis.ts';

export interface IpmiOptions {
  /** For its files. It must have a short path, for a socket, with no space or quote in it. */
  directory: string;
  host: string;
  port: number;
  username: string;
  password: string;
  /** 16 bytes in hex, which is the only length that ipmi_sim takes. */
  kgKey?: string;
  /** The TCP port on `host` to which QEMU connects, for in-band commands. */
  inBandPort?: number;
  spawn(program: string, args: string[], options: SpawnOptions): ChildProcess;
}

const DEVICES: Record<string, BootDevice> = { pxe: 'network', default: 'disk', cdrom: 'cd', bios: 'setup' };

function configuration(options: IpmiOptions): string {
  const { directory, host, port, username, password, inBandPort, kgKey } = options;
  return `name "bmc"
set_working_mc 0x20
  startlan 1
    addr ${host} ${port}
    priv_limit admin
    ${kgKey ? `bmc_key ${kgKey}` : ''}
    allowed_auths_admin md5
    guid a123456789abcdefa123456789abcdef
    lan_config_program "${directory}/lan"
  endlan
  chassis_control "${directory}/chassis"
  ${inBandPort ? `serial 15 ${host} ${inBandPort} codec VM` : ''}
  user 1 false "" "" user 10 md5
  user 2 true "${username}" "${password}" admin 10 md5
`;
}

const COMMANDS = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
sel_enable 0x20 1000 0x0a
mc_enable 0x20
`;

/** Answers a call of ipmi_sim's chassis_control program, such as `get power` or `set boot pxe`. */
async function control(chassis: Chassis, [verb, what, value = '']: string[]): Promise<string> {
  if (verb === 'get' && what === 'power') return `power:${Number(chassis.machine.isOn)}\n`;
  if (verb === 'get') return `boot:${Object.keys(DEVICES).find((key) => DEVICES[key] === chassis.once) ?? 'none'}\n`;
  if (what === 'boot') chassis.setBoot(DEVICES[value]);
  else if (what === 'shutdown') await chassis.setPower('soft-off');
  else if (what === 'power') await chassis.setPower(value === '1' ? 'on' : 'off');
  return '';
}

/** OpenIPMI's ipmi_sim, a real IPMI 2.0 endpoint, in front of a chassis. */
export class IpmiSimulator {
  private constructor(
    readonly chassis: Chassis,
    readonly options: IpmiOptions,
    private readonly process: ChildProcess,
    private readonly controls: Server,
  ) {}

  static async start(chassis: Chassis, options: IpmiOptions): Promise<IpmiSimulator> {
    const file = (name: string): string => join(options.directory, name);
    await mkdir(file('state'), { recursive: true });
    await writeFile(file('lan.conf'), configuration(options));
    await writeFile(file('commands'), COMMANDS);
    const script = (name: string, line: string): Promise<void> =>
      writeFile(file(name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
    await script('chassis', `exec curl -qsf --noproxy '*' --unix-socket ${file('socket')} "http://bmc/$1/$2/$3"`);
    await script('lan', `printf 'ip_addr:${options.host}\\nip_addr_src:static\\nmac_addr:52:54:00:ff:ff:02\\n'`);
    // A Unix socket with a path works across network namespaces.
    const controls = createServer((request, response) => {
      control(chassis, request.url?.split('/').slice(1) ?? []).then(
        (answer) => response.end(answer),
        () => response.writeHead(500).end(),
      );
    });
    await once(controls.listen(file('socket')).unref(), 'listening');

    const args = ['-c', file('lan.conf'), '-f', file('commands'), '-s', file('state')];
    const process = options.spawn('ipmi_sim', args, { stdio: 'pipe' });
    let output = '';
    await new Promise<void>((resolve, reject) => {
      const collect = (data: Buffer): void => {
        output = (output + data).slice(-2000);
        // It prints a prompt once it listens.
        if (output.endsWith('> ')) resolve();
      };
      for (const stream of [process.stdout, process.stderr]) stream?.on('data', collect);
      process
        .once('error', reject)
        .once('close', () => reject(new IngotError('failed', `ipmi_sim did not start: ${output}`)));
    });
    return new IpmiSimulator(chassis, options, process, controls);
  }

  /** For a Hardware record's `spec.bmc`. */
  get spec(): { address: string; username: string; password: string } {
    const { host, port, username, password } = this.options;
    return { address: `ipmi://${host}:${port}`, username, password };
  }

  async close(): Promise<void> {
    await stop(this.process);
    this.controls.close();
  }
}
