import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import type { PowerState } from '../../../contract/schema/bmc.ts';
import { BmcError, type BmcTarget, type Driver, type Firmware, parsePowerState, type Switch } from '../driver.ts';

// The only two cipher suites that are considered safe. With none given, ipmitool asks the BMC, and loses 10 s if the
// BMC does not answer.
const SUITES = [17, 3];
// IPMI 2.0, table 28-14, parameter 5.
const DEVICES: Record<BootDevice, number> = { network: 0x04, disk: 0x08, cd: 0x14, setup: 0x18 };
const [VALID, EFI, DEVICE_MASK] = [0x80, 0x20, 0x3c];
const SUPERMICRO = 10876;
const SUPERMICRO_UEFI_DISK = 0x24;

/** Errors in the output of ipmitool -v. The first match counts. */
const CAUSES: [RegExp, BmcError['trouble'], string?][] = [
  [/RAKP 2 HMAC is invalid|invalid integrity check value/i, 'wrong-password', 'the password is wrong'],
  [/unauthorized name|invalid name length/i, 'wrong-password', 'there is no such user'],
  [/unauthorized role|invalid role|privilege/i, 'refused', 'the user is not an administrator'],
  [/Address lookup for/, 'unreachable', 'its name does not resolve'],
  [/Get Auth Capabilities error/, 'unreachable', 'nothing answers IPMI there'],
  [/insufficient resources|busy|timeout|out of space|initiali[sz]ation in progress|present state|no response/i, 'busy'],
];

class SuiteRefused extends BmcError {}

function failure(stderr: string): BmcError {
  const last = stderr.trim().split('\n').at(-1) ?? '';
  for (const [pattern, trouble, message] of CAUSES)
    if (pattern.test(stderr)) return new BmcError(trouble, message ?? last);
  if (/open session response message/.test(stderr))
    return new SuiteRefused('refused', 'it refuses the cipher suites that were tried. Set spec.bmc.cipherSuite');
  // Some BMCs do not answer a request for a suite that they lack.
  if (/Unable to establish/.test(stderr)) return new SuiteRefused('busy', 'it opens no IPMI 2.0 session');
  return new BmcError(/rsp=0x(c[0-3]|ff)|^(?!.*rsp=)/.test(last) ? 'busy' : 'refused', last || 'ipmitool failed');
}

/** IPMI 2.0 through ipmitool. */
export class Ipmi implements Driver {
  constructor(private readonly target: BmcTarget) {}

  private ipmitool(suite: number, command: string[]): Promise<string> {
    const { host, port, username = '', password = '', timeoutMs, signal } = this.target;
    // With -R 1 ipmitool never repeats a command. -E keeps the password out of the process list.
    const wait = String(Math.max(1, Math.round(timeoutMs / 6000)));
    const flags = ['-I', 'lanplus', '-H', host, '-p', String(port), '-U', username, '-E', '-C', String(suite)];
    const env = { PATH: `${process.env.PATH}:/usr/bin`, LC_ALL: 'C', IPMITOOL_PASSWORD: password };
    const options = { env, signal, timeout: timeoutMs, killSignal: 'SIGKILL' } as const;
    return new Promise((resolve, reject) => {
      execFile('ipmitool', [...flags, '-N', wait, '-R', '1', '-v', ...command], options, (error, stdout, stderr) => {
        if (!error) resolve(stdout);
        else if (error.code === 'ENOENT') reject(new BmcError('refused', 'the server needs the package ipmitool'));
        else if (error.killed || signal.aborted) reject(new BmcError('unreachable', 'it did not answer in time'));
        else reject(failure(stderr));
      });
    });
  }

  private async run(...command: string[]): Promise<string> {
    const { cipherSuite, memory } = this.target;
    const suites = cipherSuite ? [cipherSuite] : [...new Set([memory.cipherSuite ?? [], SUITES].flat())];
    let refusal: unknown;
    for (const suite of suites) {
      try {
        const output = await this.ipmitool(suite, command);
        memory.cipherSuite = suite;
        return output;
      } catch (error) {
        if (!(error instanceof SuiteRefused)) throw error;
        if (!refusal || error.trouble === 'busy') refusal = error;
      }
    }
    throw refusal;
  }

  private async raw(...bytes: number[]): Promise<number[]> {
    const output = await this.run('raw', ...bytes.map(String));
    return (output.match(/\b[\da-f]{2}\b/g) ?? []).map((byte) => Number.parseInt(byte, 16));
  }

  async power(): Promise<PowerState> {
    return parsePowerState(await this.run('chassis', 'power', 'status'));
  }

  async setPower(state: Switch): Promise<void> {
    await this.run('chassis', 'power', state === 'soft-off' ? 'soft' : state);
  }

  async setPassword(password: string): Promise<void> {
    const bytes = Buffer.from(password);
    // IPMI 2.0 allows 20, but a BMC may silently keep only 16, and then accepts neither password.
    if (bytes.length > 16) throw new BmcError('refused', 'over IPMI a new password can have at most 16 bytes');
    // Get Session Info, for this session, gives the user's slot.
    const [, , , slot = 0] = await this.raw(0x06, 0x3d, 0);
    const request = [0x06, 0x47, slot & 0x3f, 2, ...Buffer.concat([bytes], 16)];
    // Through a file, which keeps it out of the process list.
    const directory = await mkdtemp(join(tmpdir(), 'ingot-ipmi-'));
    try {
      await writeFile(join(directory, 'request'), `raw ${request.join(' ')}\n`, { mode: 0o600 });
      await this.run('exec', join(directory, 'request'));
    } finally {
      await rm(directory, { recursive: true, force: true });
    }
  }

  private async isSupermicro(): Promise<boolean> {
    const [low = 0, high = 0] = (await this.raw(0x06, 0x01)).slice(6);
    return low + high * 256 === SUPERMICRO;
  }

  async setBoot(device: BootDevice, firmware: Firmware = 'uefi'): Promise<void> {
    const special = device === 'disk' && firmware === 'uefi' && (await this.isSupermicro());
    const code = special ? SUPERMICRO_UEFI_DISK : DEVICES[device];
    // Stops the timer that drops the flags after 60 s. Some BMCs do not have the setting.
    await this.raw(0x00, 0x08, 0x03, 0x08).catch((error: BmcError) => {
      if (error.trouble !== 'refused' && error.trouble !== 'busy') throw error;
    });
    await this.raw(0x00, 0x08, 0x05, VALID | (firmware === 'uefi' ? EFI : 0), code, 0, 0, 0);
    // Not every BMC returns the valid and EFI bits.
    const [, , , found = 0] = await this.raw(0x00, 0x09, 0x05, 0, 0);
    if ((found & DEVICE_MASK) !== code)
      throw new BmcError(
        'not-applied',
        `it took the boot device ${device}, but its boot flags still select 0x${found.toString(16)}`,
      );
  }
}
