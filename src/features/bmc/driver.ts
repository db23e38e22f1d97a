import type { BootDevice } from '../../contract/protocol/actions/power.ts';
import { formatEndpoint, isIpv6 } from '../../contract/schema/addresses.ts';
import {
  type BmcAddress,
  type BmcErrorCode,
  type BmcSpec,
  type PowerState,
  parseBmcAddress,
} from '../../contract/schema/bmc.ts';

export type Firmware = 'uefi' | 'bios';
export type Switch = 'on' | 'off' | 'soft-off';

/** One machine's BMC. Each method throws a BmcError when it fails. */
export interface Driver {
  power(): Promise<PowerState>;
  /**
   * Only sends the command. The caller reads the state back. A device that cannot shut a system down throws `refused`
   * for `soft-off`, and never cuts the power instead.
   */
  setPower(state: Switch): Promise<void>;
  /** Sets the device for the next boot only, and reads the setting back. */
  setBoot?(device: BootDevice, firmware: Firmware | undefined): Promise<void>;
  /** Removes any boot override, and reads that back. */
  clearBoot?(): Promise<void>;
  /** Puts the ISO at this URL in a virtual CD drive, and reads that back. */
  insertMedia?(url: string): Promise<void>;
  /** Ejects any image with this in its name. */
  ejectMedia?(name: string): Promise<void>;
  /** Whether any virtual CD drive holds a disc. Undefined if there is no such drive. */
  hasMedia?(): Promise<boolean | undefined>;
  /** Reads what the BMC says of its model and firmware, for a hardware check to record. */
  identify?(): Promise<void>;
  /** Sets a new password for the user that is logged in. The caller then checks that it works. */
  setPassword?(password: string): Promise<void>;
  close?(): Promise<void>;
}

/** What a driver has learnt about its BMC. The driver writes here, and it is stored until the BMC's address changes. */
export interface DriverState {
  cipherSuite?: number;
  fingerprint?: string;
  system?: string;
  /** Its system was told from others by its MAC, so one that is found later needs that MAC too. */
  hasOtherSystems?: boolean;
  /** The Redfish login that worked. `try-session`: Basic was refused, and it is not known why. */
  login?: 'basic' | 'session' | 'try-session';
  /** The boot override belongs in AMI's SD resource. */
  usesSd?: boolean;
  /** An iDRAC was told to boot its virtual drive, in a way that cannot be read back. */
  hasSetDellBoot?: boolean;
  /** The IPMI privilege level that worked. */
  privilege?: 'administrator' | 'operator';
  /** The kind of TLS that it has spoken. One that has spoken modern TLS is never offered the old kind. */
  tls?: 'modern' | 'old';
}

/** One request to a BMC and its answer, as they were. For IPMI they are ipmitool's arguments and output. */
export interface RawExchange {
  method: string;
  path: string;
  body?: object;
  /** Whether the request only reads. */
  reads: boolean;
  answer: { status: number; headers?: Record<string, unknown>; text: string } | BmcErrorCode;
}

export interface BmcTarget extends BmcAddress, Omit<BmcSpec, 'address' | 'password' | 'kgKey'> {
  password?: string;
  kgKey?: string;
  /** Set while a hardware check runs. */
  exchanges?: RawExchange[];
  machine: { id: string; name: string; macs: string[] };
  memory: DriverState;
  /** The password has been refused before, so one more refused login is all that the account can bear. */
  isLastLogin?: boolean;
  /** For one request and its answer. */
  timeoutMs: number;
  signal: AbortSignal;
}

interface BmcErrorDetails {
  /** Another try is useless. */
  final?: boolean;
  /** The BMC takes this only while the machine is off. */
  needsOff?: boolean;
  /** The password is right, and the BMC takes nothing but a new one. */
  needsNewPassword?: boolean;
  /** The password is right, and the trouble lies elsewhere. */
  isLoggedIn?: boolean;
  /** How many logins were refused. By default one for `wrong-password`, and else none. */
  badLogins?: number;
}

/** `refused` and `certificate` end a power request at once. Use `busy` or `unreachable` for what a retry may cure. */
export class BmcError extends Error {
  constructor(
    readonly trouble: BmcErrorCode,
    message: string,
    readonly details: BmcErrorDetails = {},
  ) {
    super(message);
  }
}

/** Only an unmistakable "off" counts as off, because a machine that is wrongly taken for off may be running. */
export function parsePowerState(answer: unknown): PowerState {
  const word = typeof answer === 'string' ? answer.trim().toLowerCase() : '';
  if (/^powering ?(on|off)$/.test(word)) return 'changing';
  return (/^(?:(?:chassis |system )?power(?: is| *:) )?(on|off)$/.exec(word)?.[1] as PowerState) ?? 'unknown';
}

export const addressOf = (address: string): BmcAddress => parseBmcAddress(address) as BmcAddress;

/** Machines whose addresses have the same endpoint share a BMC, as in a chassis or behind a PDU. */
export const endpointOf = (address: string): string => formatEndpoint(addressOf(address));

export const ipmiAddress = (host: string): string => `ipmi://${isIpv6(host) ? `[${host}]` : host}`;
