import { execFileSync, spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Chassis, type Powered } from '../../../src/apps/lab/bmc/chassis.ts';
import { type IpmiOptions, IpmiSimulator } from '../../../src/apps/lab/bmc/ipmi.ts';
import type { Profile } from '../../../src/apps/lab/bmc/redfish/profile.ts';
import { RedfishSimulator } from '../../../src/apps/lab/bmc/redfish.ts';
import { type BmcAddress, parseBmcAddress } from '../../../src/contract/schema/bmc.ts';
import type { Target } from '../../../src/contract/schema/rollout.ts';
import { ownLoopback } from '../../support/loopback.ts';

export const login = { username: 'admin', password: 'marker-Pw-7391' };

/** A machine that only remembers what each of its starts was asked to boot. */
export class Box implements Powered {
  readonly boots: (string | undefined)[] = [];
  constructor(public isOn = false) {}
  start(device: string | undefined) {
    this.isOn = true;
    this.boots.push(device);
  }
  powerOff() {
    this.isOn = false;
  }
  shutDown() {
    this.powerOff();
    return undefined;
  }
}

export function certificate(subjectAltName = 'IP:127.0.0.1') {
  const flags = '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bmc -keyout -'.split(' ');
  const pem = execFileSync('openssl', ['req', ...flags, '-addext', `subjectAltName=${subjectAltName}`], {
    stdio: 'pipe',
  }).toString();
  const cert = pem.slice(pem.indexOf('-----BEGIN CERTIFICATE'));
  return { key: pem, cert, fingerprint: new X509Certificate(cert).fingerprint256 };
}

const usedAddresses = new Set<string>();

/** A record may outlive its simulator, and the server refuses a second record with that address. So none is used twice. */
export async function redfish(
  machine: Powered = new Box(),
  tls?: { key: string; cert: string },
  profile?: Profile,
  // Another file's server may still call a port that is free again, with the same login. A certificate stops that too.
  host = tls ? '127.0.0.1' : ownLoopback(),
) {
  for (;;) {
    const bmc = await new RedfishSimulator(new Chassis(machine), { ...login }, tls, profile).listen(host);
    if (usedAddresses.size < usedAddresses.add(bmc.address).size) return bmc;
    bmc.close();
  }
}

export async function udpSocket(host = '127.0.0.1') {
  const socket = createSocket('udp4');
  await once(socket.bind(0, host), 'listening');
  return socket;
}

export async function ipmi(machine: Powered = new Box(), options: Partial<IpmiOptions> = {}) {
  // On a shared host its UDP port may have the number of a Redfish simulator's TCP port, which the server takes for one BMC.
  const host = ownLoopback();
  const probe = await udpSocket(host);
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const directory = mkdtempSync(join(tmpdir(), 'ingot-bmc-'));
  const simulator = await IpmiSimulator.start(new Chassis(machine), {
    directory,
    host,
    port,
    ...login,
    spawn,
    ...options,
  });
  return {
    host,
    port,
    spec: simulator.spec,
    chassis: simulator.chassis,
    close: () => simulator.close().finally(() => rmSync(directory, { recursive: true })),
  };
}

export const target = (address: string, fields: Partial<Target> = {}): Target => ({
  ...(parseBmcAddress(address) as BmcAddress),
  ...login,
  machine: { id: 'id-1', name: 'node-01', macs: ['52:54:00:12:34:56'] },
  memory: {},
  timeoutMs: 30_000,
  signal: new AbortController().signal,
  ...fields,
});
