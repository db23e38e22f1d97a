import type { BootDevice } from '../../contract/protocol/actions/power.ts';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import {
  type BmcAddress,
  type BmcSpec,
  type BmcTrouble,
  type PowerState,
  parseBmcAddress,
} from '../../contract/schema/bmc.ts';

export type Firmware = 'uefi' | 'bios';
export type Switch = 'on' | 'off' | 'soft-off';

/** One machine's BMC. Each method throws a BmcError when it fails. */
export interface Driver {
  /** Absent for Wake-on-LAN alone, and a driver without it is treated as that. */
  power?(): Promise<PowerState>;
  /** Only sends the command. The caller reads the state back. */
  setPower(state: Switch): Promise<void>;
  /** For the next boot alone. It reads the setting back. */
  setBoot?(device: BootDevice, firmware: Firmware | undefined): Promise<void>;
  /** Puts the ISO at this URL in a virtual CD drive, and reads that back. */
  insertMedia?(url: string): Promise<void>;
  /** Takes out any image with this in its name. */
  ejectMedia?(name: string): Promise<void>;
  /** Gives the user that is logged in a new password. The caller tries it. */
  setPassword?(password: string): Promise<void>;
  close?(): Promise<void>;
}

/** What a driver has found out and writes here, to be kept for as long as the address stays. */
export interface Memory {
  cipherSuite?: number;
  fingerprint?: string;
  system?: string;
}

export interface Target extends BmcAddress, Omit<BmcSpec, 'address' | 'password'> {
  password?: string;
  machine: { id: string; name: string; macs: string[] };
  memory: Memory;
  /** For one exchange. */
  timeoutMs: number;
  signal: AbortSignal;
}

export class BmcError extends Error {
  constructor(
    readonly trouble: BmcTrouble,
    message: string,
    readonly details: { needsOff?: boolean; final?: boolean } = {},
  ) {
    super(message);
  }
}

/** Only a plain word for off means off: a machine that is wrongly taken for off may be running. */
export function parsePowerState(said: unknown): PowerState {
  const word = typeof said === 'string' ? said.trim().toLowerCase() : '';
  if (/^powering ?(on|off)$/.test(word)) return 'changing';
  return (/^(?:(?:chassis |system )?power(?: is| *:) )?(on|off)$/.exec(word)?.[1] as PowerState) ?? 'unknown';
}

export const addressOf = (address: string): BmcAddress => parseBmcAddress(address) as BmcAddress;

/** Machines whose addresses have the same endpoint share a BMC, as in a chassis or behind a PDU. */
export const endpointOf = (address: string): string => formatEndpoint(addressOf(address));
