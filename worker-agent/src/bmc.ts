import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import type { Bmc } from '../../src/contract/protocol/wire.ts';
import { tryProgram } from './system/program.ts';
import { withScratchDirectory } from './system/scratch.ts';

/** Sends one IPMI request and gives the response's data; undefined if the BMC refuses it. */
export type SendIpmi = (...request: number[]) => Promise<number[] | undefined>;

const [APP, TRANSPORT] = [0x06, 0x0c];
const ADMINISTRATOR = 4;

/** The machine's own BMC, if it has one. A request goes through a file, since it may hold a password. */
export async function openBmc(signal: AbortSignal): Promise<SendIpmi | undefined> {
  if (existsSync('/sys/module/ipmi_msghandler')) await tryProgram('modprobe', ['ipmi_devintf'], { signal });
  if (!existsSync('/dev/ipmi0')) return undefined;
  return (...request) =>
    withScratchDirectory(async (directory) => {
      await writeFile(`${directory}/request`, `raw ${request.join(' ')}\n`, { mode: 0o600 });
      const { exitCode, stdout } = await tryProgram('ipmitool', ['-I', 'open', 'exec', `${directory}/request`], {
        signal,
      });
      return exitCode === 0 ? [...Buffer.from(stdout.replace(/\s/g, ''), 'hex')] : undefined;
    });
}

/** The first LAN channel that has an address. */
export async function findLan(send: SendIpmi): Promise<(Bmc & { channel: number }) | undefined> {
  for (let channel = 1; channel <= 11; channel++) {
    const parameter = async (number: number): Promise<number[]> =>
      (await send(TRANSPORT, 0x02, channel, number, 0, 0))?.slice(1) ?? [];
    const address = await parameter(3);
    if (address.length !== 4 || !address.some(Boolean)) continue;
    const mac = (await parameter(5)).map((byte) => byte.toString(16).padStart(2, '0')).join(':');
    return { channel, address: address.join('.'), mac };
  }
  return undefined;
}

/** The user's own slot, or else the first free one. Slot 1 is the anonymous user's. */
async function slotFor(send: SendIpmi, channel: number, username: string): Promise<number> {
  const [slots = 0] = (await send(APP, 0x44, channel, 1)) ?? [];
  let free: number | undefined;
  for (let slot = 2; slot <= (slots & 0x3f); slot++) {
    const response = await send(APP, 0x46, slot);
    const name = Buffer.from(response ?? [])
      .toString('latin1')
      .replace(/[\0\xff].*/s, '');
    if (name === username) return slot;
    if (free || (name && name !== '(Empty User)')) continue;
    // Some BMCs return an error for a free slot, but so does a busy BMC for a used slot. A slot that returned an error
    // counts as free only if its user is not enabled and has no access.
    const access = response ? undefined : await send(APP, 0x44, channel, slot);
    if (response || (access && (access[1] ?? 0) >> 6 !== 1 && !((access[3] ?? 0) & 0x10))) free = slot;
  }
  if (!free) throw new Error(`the BMC has no free slot for the user ${username}. Delete one of its users`);
  return free;
}

/**
 * Returns the user's slot. The order matters: Dell needs the name and password before the account is enabled, and
 * Supermicro needs the privilege limit before access is allowed.
 */
export async function setUser(send: SendIpmi, channel: number, username: string, password: string): Promise<number> {
  const slot = await slotFor(send, channel, username);
  const field = (text: string): number[] => [...Buffer.from(text.padEnd(16, '\0'), 'latin1')];
  const steps: Record<string, number[]> = {
    'set the name': [0x45, slot, ...field(username)],
    'set the password': [0x47, slot, 2, ...field(password)],
    'set the privilege limit': [0x43, channel, slot, ADMINISTRATOR, 0],
    'allow access over the LAN': [0x43, 0xb0 | channel, slot, ADMINISTRATOR, 0],
    'enable the account': [0x47, slot, 1, ...field('')],
    'confirm the password': [0x47, slot, 3, ...field(password)],
  };
  for (const [step, request] of Object.entries(steps))
    if (!(await send(APP, ...request))) throw new Error(`the BMC refused to ${step} for ${username}, in slot ${slot}`);
  return slot;
}
