import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BootDevice } from '../../../contract/protocol/actions/power.ts';
import { kgKeyBytes, type PowerState } from '../../../contract/schema/bmc.ts';
import { BmcError, type BmcTarget, type Driver, type Firmware, parsePowerState, type Switch } from '../driver.ts';

// The only two cipher suites that are considered safe. With none given, ipmitool asks the BMC, and loses 10 s if the
// BMC does not answer.
const SUITES = [17, 3];
// IPMI 2.0, table 28-14, parameter 5.
const DEVICES: Record<BootDevice, number> = { network: 0x04, disk: 0x08, cd: 0x14, setup: 0x18 };
const [VALID, EFI, DEVICE_MASK] = [0x80, 0x20, 0x3c];
const SUPERMICRO = 10876;
const SUPERMICRO_UEFI_DISK = 0x24;

const WRONG_KG = 'it took the password, but not the Kg key. Set spec.bmc.kgKey to the key that the BMC has';

/** Errors in the output of ipmitool -v. The first match counts. */
const CAUSES: [RegExp, BmcError['trouble'], string?][] = [
  [/RAKP 2 HMAC is invalid/i, 'wrong-password', 'the password is wrong'],
  // RAKP 4 is signed with a key that derives from Kg, after both sides have proved the password (IPMI 2.0, 13.31).
  [/RAKP 4 message has invalid integrity check value/i, 'refused', WRONG_KG],
  [/invalid integrity check value/i, 'wrong-password', 'the password is wrong'],
  [/unauthorized name|invalid name length/i, 'wrong-password', 'there is no such user'],
  [/Address lookup for/, 'unreachable', 'its name does not resolve'],
  [/Get Auth Capabilities error/, 'unreachable', 'nothing answers IPMI there'],
  [/insufficient resources|busy|timeout|out of space|initiali[sz]ation in progress|present state|no response/i, 'busy'],
];
const LACKS_PRIVILEGE = /unauthorized role|invalid role|rsp=0xd4|Level to \w+ failed: |failed: Insufficient privilege/i;
// Before each command ipmitool probes for extensions, and reports the refusals of those too.
const PROBE_LINE = /^(Invalid completion code received|Get HPM\.x|Running Get|Discovered IPMB|Loading IANA).*\n/gm;

// An environment variable from Node can only be UTF-8, and a key is any bytes. The dot saves a final newline.
const WITH_KG = `key=$(printf "$KG_IN_OCTAL."); export IPMI_KGKEY="\${key%.}"; exec ipmitool -K "$@"`;

type Privilege = NonNullable<BmcTarget['privilege']>;

class SuiteRefused extends BmcError {}
class PrivilegeRefused extends BmcError {}

function failure(stderr: string): BmcError {
  const last = stderr.trim().split('\n').at(-1) ?? '';
  if (LACKS_PRIVILEGE.test(stderr))
    return new PrivilegeRefused(
      'refused',
      'the privilege level of the user is too low. Power takes an operator, and a new password an administrator',
    );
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

  private ipmitool(suite: number, privilege: Privilege, command: string[]): Promise<string> {
    const { host, port, username = '', password = '', kgKey = '', timeoutMs, signal, exchanges } = this.target;
    // With -R 1 ipmitool never repeats a command. -E and -K keep the secrets out of the process list.
    const wait = String(Math.max(1, Math.round(timeoutMs / 6000)));
    const flags = ['-I', 'lanplus', '-H', host, '-p', String(port), '-U', username, '-E', '-N', wait, '-R', '1', '-v'];
    const request = ['-C', String(suite), '-L', privilege.toUpperCase(), ...command];
    const kg = kgKeyBytes(kgKey).map((byte) => `\\${byte.toString(8).padStart(3, '0')}`);
    const [program, ...start] = kg.length > 0 ? ['sh', '-c', WITH_KG, 'sh'] : ['ipmitool'];
    const secrets = { IPMITOOL_PASSWORD: password, KG_IN_OCTAL: kg.join('') };
    const env = { PATH: `${process.env.PATH}:/usr/bin`, LC_ALL: 'C', ...secrets };
    const options = { env, signal, timeout: timeoutMs, killSignal: 'SIGKILL' } as const;
    const reads = /^(chassis power status|raw 0 9 .*|raw 6 1)$/.test(command.join(' '));
    return new Promise((resolve, reject) => {
      execFile(program, [...start, ...flags, ...request], options, (error, stdout, stderr) => {
        if (error?.code === 'ENOENT' || error?.code === 127)
          return reject(new BmcError('refused', 'the server needs the package ipmitool'));
        const isLate = error && (error.killed || signal.aborted);
        const text = error ? stderr.replace(PROBE_LINE, '') : stdout;
        const answer = isLate ? 'unreachable' : { status: error ? 1 : 0, text };
        exchanges?.push({ method: 'IPMI', path: request.join(' '), reads, answer });
        if (!error) resolve(text);
        else reject(isLate ? new BmcError('unreachable', 'it did not answer in time') : failure(text));
      });
    });
  }

  private async runAs(privilege: Privilege, command: string[]): Promise<string> {
    const { cipherSuite, memory } = this.target;
    const suites = cipherSuite ? [cipherSuite] : [...new Set([memory.cipherSuite ?? [], SUITES].flat())];
    let refusal: unknown;
    for (const suite of suites) {
      try {
        const output = await this.ipmitool(suite, privilege, command);
        memory.cipherSuite = suite;
        return output;
      } catch (error) {
        // A BMC may limit the privilege level for each suite.
        if (!(error instanceof SuiteRefused || error instanceof PrivilegeRefused)) throw error;
        if (!refusal || error.trouble === 'busy' || error instanceof PrivilegeRefused) refusal = error;
      }
    }
    throw refusal;
  }

  /** Power and the boot device take only an operator (IPMI 2.0, appendix G), and some sites give no more. */
  private async run(...command: string[]): Promise<string> {
    const { privilege, memory } = this.target;
    if (privilege) return this.runAs(privilege, command);
    const first = memory.privilege ?? 'administrator';
    try {
      return await this.runAs(first, command);
    } catch (error) {
      if (!(error instanceof PrivilegeRefused)) throw error;
      const output = await this.runAs(first === 'operator' ? 'administrator' : 'operator', command);
      memory.privilege = first === 'operator' ? undefined : 'operator';
      return output;
    }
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

  async clearBoot(): Promise<void> {
    await this.raw(0x00, 0x08, 0x05, 0, 0, 0, 0, 0);
    const [, , , found = 0] = await this.raw(0x00, 0x09, 0x05, 0, 0);
    if (found & DEVICE_MASK) throw new BmcError('not-applied', `its boot flags still select 0x${found.toString(16)}`);
  }

  async identify(): Promise<void> {
    await this.raw(0x06, 0x01);
  }
}
