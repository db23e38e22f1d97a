import { spawnSync } from 'node:child_process';
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { tree } from '../worker-agent/disk/fixtures.ts';

/** A directory that stands for an installed system, to run the seed's reporter in. It never reaches the host's systemd. */
export class NewSystem {
  readonly root = tree({
    'bin/systemctl': '#!/bin/sh\n[ "$1" != list-jobs ] || cat "$(dirname "$0")/../jobs"\n',
    jobs: '',
    'proc/sys/kernel/random/boot_id': 'first',
    'var/lib/cloud/instance/scripts/runcmd': '',
    'var/log/cloud-init.log': '',
    'etc/systemd/system/other.service': '',
  });
  private readonly unit = `${this.root}/etc/systemd/system/multi-user.target.wants/ingot-report.service`;

  constructor({ systemd = true } = {}) {
    mkdirSync(`${this.root}/run/cloud-init`, { recursive: true });
    if (systemd) mkdirSync(`${this.root}/run/systemd/system`, { recursive: true });
  }

  private shell(script: string) {
    const env = { PATH: `${this.root}/bin:${process.env.PATH}` };
    return spawnSync('sh', ['-c', script], { env, timeout: 60_000 }).status;
  }

  runVendorData(script: string) {
    return this.shell(script.replace(/\/(run|var|etc|proc)\//g, `${this.root}$&`));
  }

  get hasService() {
    return existsSync(this.unit);
  }

  /** Runs one command of the service to its end. */
  service(key: 'ExecStart' | 'ExecStop') {
    const [, command] = new RegExp(`^${key}=(.*)$`, 'm').exec(readFileSync(this.unit, 'utf8'));
    expect(this.shell(command)).toBe(0);
  }

  log(text: string) {
    appendFileSync(`${this.root}/var/log/cloud-init.log`, text);
  }

  finishCloudInit(errors: string[] = []) {
    writeFileSync(`${this.root}/run/cloud-init/result.json`, JSON.stringify({ v1: { errors } }));
  }

  beginShutdown(target: 'reboot' | 'poweroff') {
    writeFileSync(`${this.root}/jobs`, `512 ${target}.target start waiting\n514 shutdown.target start waiting\n`);
  }

  bootAgain() {
    appendFileSync(`${this.root}/proc/sys/kernel/random/boot_id`, ' and another');
    writeFileSync(`${this.root}/jobs`, '');
    rmSync(`${this.root}/run/cloud-init/result.json`, { force: true });
  }
}

/** Reports as a new system does whose cloud-init has ended with these errors. */
export function firstBoot(vendorData: string, errors: string[] = []) {
  const system = new NewSystem();
  expect(system.runVendorData(vendorData)).toBe(0);
  system.finishCloudInit(errors);
  system.service('ExecStart');
}
