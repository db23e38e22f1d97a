import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { Chassis } from '../../../src/apps/lab/bmc/chassis.ts';
import { IpmiSimulator } from '../../../src/apps/lab/bmc/ipmi.ts';
import { RedfishSimulator } from '../../../src/apps/lab/bmc/redfish.ts';
import { TestServer } from '../../support/server.ts';
import { certificate, redfish } from '../bmc/support.ts';
import { Node, QUICK } from './site.ts';
import { hardware, inventory, phaseOf, setStatus } from './support.ts';
import { eventText } from './teams.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK });
});
afterAll(() => server.stop());

type Listen = (host: string, login: { username: string; password: string }, chassis: Chassis) => Promise<unknown>;

/** Accepts a machine with --bmc-user. A reported BMC has the standard ports, so each gets a loopback address. */
async function accept({ expect, onTestFinished }: TestContext, number: number, listen: Listen) {
  const [name, host] = [`node-${number}`, `127.22.${process.pid % 250}.${number}`];
  const node = new Node(name);
  node.bmc = await redfish(node);
  onTestFinished(() => node.close());
  node.onAccount = (login) => listen(host, login, new Chassis(node));
  await server.apply([hardware(name)]);
  node.env = await server.agentEnv(name);
  await setStatus(server, name, { inventory: inventory({ bmc: { address: host, mac: '' } }) });
  await server.ok('POST', `/hardware/${name}/accept`, { bmcUser: 'ingot', confirm: true });
  node.startAgent();
  await expect.poll(() => phaseOf(server, name)).toBe('available');
  return { ...(await server.ok('GET', `/hardware/${name}`)), name, host, node };
}

describe.concurrent('the account that a wipe makes on a BMC', () => {
  test('is used by IPMI where that works', async (context) => {
    const { spec, host, name } = await accept(context, 1, async (host, login, chassis) => {
      const bmc = await IpmiSimulator.start(chassis, { directory: server.directory, host, port: 623, ...login, spawn });
      context.onTestFinished(() => bmc.close());
    });
    context.expect(spec.bmc.address).toBe(`ipmi://${host}`);
    context.expect(await eventText(server, name)).toContain('where the account ingot works');
  });

  test('is used by Redfish where IPMI over LAN is off, and its address still needs confirming', async (context) => {
    const { spec, status, host, node } = await accept(context, 2, async (host, login, chassis) => {
      const bmc = new RedfishSimulator(chassis, login, certificate());
      await once(bmc.server.listen(443, host), 'listening');
      context.onTestFinished(() => bmc.close());
    });
    context.expect([spec.bmc.address, status.reportedBmc]).toEqual([`redfish://${host}`, `redfish://${host}`]);
    await context.expect.poll(() => node.isOn).toBe(false);
  });

  test('is shown not to work where nothing answers', async (context) => {
    const { spec, status, name } = await accept(context, 3, async () => {});
    context.expect([spec.bmc.username, status.power.trouble]).toEqual(['ingot', 'unreachable']);
    context.expect(await eventText(server, name)).toMatch(/neither by IPMI nor by Redfish.*Turn on IPMI over LAN/);
  });
});
