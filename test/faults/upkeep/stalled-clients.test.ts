import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { AgentServiceService } from '../../../src/contract/protocol/service.ts';
import { addNode, type Node } from '../../features/lifecycle/site.ts';
import { bootFiles, writeBootImage } from '../../features/netboot/support/site.ts';
import { sql } from '../../support/database.ts';
import { hardware, macFor, script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { GATE, scenario } from '../../support/workflows.ts';
import { MiB, privateUrl, randomImage } from './support.ts';

/** The server's minute of patience lasts this long here. */
const STALL_MS = 6000;
const PATIENTLY = { timeout: 60_000, interval: 200 };

let server: TestServer;
let disc: Node;
let [api, boot, metadata, tinkerbell] = ['', '', '', ''];
let [initrd, media, logs] = ['', '', ''];
const sockets: Socket[] = [];

beforeAll(async () => {
  const args = ['--metadata-addr', '127.0.0.1:0', '--tinkerbell-agent-addr', '127.0.0.1:0', '--output-limit', '16MiB'];
  const env = { INGOT_TEST_TIME_SCALE: String(STALL_MS / 60_000) };
  server = await TestServer.start({ databaseUrl: null, newProcesses: true, args, env });
  ({ api, boot } = server.addresses);
  const logged = (what: string) =>
    new RegExp(`"address":"([^"]+)","msg":"serving ${what}`).exec(server.process.printed.stderr)[1];
  await vi.waitFor(() => logged('Tinkerbell'), PATIENTLY);
  [metadata, tinkerbell] = [logged('metadata'), logged('Tinkerbell')];
  await writeBootImage(server.dataDir);

  // Each answer below is larger than the kernel's buffers. This host has no such interface, so no UDP port is opened.
  const spec = { cidr: '127.0.0.0/24', interface: 'absent0', address: '127.0.0.2', dhcp: { mode: 'external' } };
  const bulk = (index: number) => template(`bulk-${index}`, [script('a', `# ${randomBytes(MiB / 4).toString('hex')}`)]);
  const mac = macFor(1000);
  await server.apply([
    { kind: 'Network', metadata: { name: 'here' }, spec },
    ...Array.from({ length: 14 }, (_, n) => bulk(n)),
  ]);
  const interfaces = [{ mac: macFor(1001), address: '127.0.0.9/24' }];
  disc = await addNode(server, 'disc', { interfaces, netboot: { virtualMedia: true } });
  media = `/media/${(await server.ok('GET', '/hardware/disc')).metadata.id}.iso`;
  await scenario(server, [script('a', 'true')], { hardware: { interfaces: [{ mac }] } });
  initrd = `/netboot/${mac}/x86_64/uefi/initrd.img`;
  const talker = await scenario(server, [script('talk', `head -c ${4 * MiB} /dev/zero`), script('wait', GATE)]);
  await talker.agent();
  await vi.waitUntil(async () => (await talker.status()).actions[1].state === 'running', PATIENTLY);
  logs = `/api/v1/workflows/${talker.name}/logs?follow=true`;
});
afterEach(() => {
  for (const socket of sockets.splice(0)) socket.destroy();
});
afterAll(() => Promise.all([server?.stop(), disc?.close()]));

/** Sends `parts`, and then neither sends nor reads. */
async function stall(address: string, ...parts: (string | Buffer)[]) {
  const [host, port] = address.split(':');
  const socket = connect(Number(port), host).on('error', () => {});
  sockets.push(socket);
  await once(socket, 'connect');
  for (const part of parts) socket.write(part);
  return socket;
}

const head = (line: string, length?: number) =>
  `${line} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer ${server.token}\r\n` +
  (length ? `Content-Type: application/octet-stream\r\nContent-Length: ${length}\r\n\r\n` : '\r\n');
const upload = (name: string, length: number) => head(`POST /api/v1/images/${name}/upload?file=a.raw`, length);

/** A client that does not read cannot tell, so the kernel is asked whose connection the server still has open. */
async function stillOpen(clients: Record<string, { port: number; address: string }>) {
  const { stdout } = await promisify(execFile)('ss', ['-Htn', 'state', 'established']);
  return Object.keys(clients).filter((name) =>
    new RegExp(`${clients[name].address} +\\S+:${clients[name].port}\\b`).test(stdout),
  );
}

const peakMemory = () =>
  Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.process.child.pid}/status`, 'utf8'))[1]) * 1024;

function openDataFiles() {
  const directory = `/proc/${server.process.child.pid}/fd`;
  return readdirSync(directory)
    .map((fd) => readlinkSync(`${directory}/${fd}`))
    .filter((path) => /initrd|image-cache/.test(path));
}

const query = (text: string) => sql(privateUrl(server.dataDir), text);

/** Takes twice the time that a stall may, in steps so short that a busy host does not make a stall of one. */
async function slowly(bytes: number, step: (start: number, end: number) => unknown) {
  const steps = 100;
  for (let index = 0; index < steps; index++) {
    await step(Math.floor((bytes * index) / steps), Math.floor((bytes * (index + 1)) / steps));
    await sleep((2 * STALL_MS) / steps);
  }
}

async function uploadSlowly(image: Buffer) {
  const socket = await stall(api, upload('slow', image.length));
  await slowly(image.length, (start, end) => socket.write(image.subarray(start, end)));
  return String((await once(socket, 'data'))[0]);
}

async function downloadSlowly(url: string, length: number) {
  const reader = (await fetch(url)).body.getReader();
  const parts: Uint8Array[] = [];
  let received = 0;
  await slowly(length, async (_, end) => {
    while (received < end) received += parts[parts.push((await reader.read()).value) - 1].length;
  });
  return Buffer.concat(parts);
}

it('drops clients that stall on any listener, frees what they held, and lets slow ones finish', async () => {
  const image = randomImage(12);
  const cases: Record<string, [address: string, ...parts: (string | Buffer)[]]> = {
    'a body': [api, head('POST /api/v1/apply', 1000), 'kind:'],
    'a body for the boot address': [boot, head('POST /', 1000), '{'],
    'a body for the metadata address': [metadata, head('POST /', 1000), '{'],
    'an upload before its first byte': [api, upload('none', image.length)],
    'an upload in the middle': [api, upload('half', image.length), image.subarray(0, 10 * MiB)],
    'an initrd': [boot, head(`GET ${initrd}`)],
    // The stand-in for an ISO is small, so it takes many to fill the buffers.
    "a BMC's ISO": [boot, head(`GET ${media}`).repeat(12)],
    "an operator's ISO": [api, head('GET /api/v1/hardware/disc/iso').repeat(12)],
    'a list': [api, head('GET /api/v1/templates')],
    'an export': [api, head('GET /api/v1/export')],
    'a watch': [api, head('GET /api/v1/templates?watch=true')],
    'a log': [api, head(`GET ${logs}`)],
    'a TLS handshake for the boot address': [boot, Buffer.of(22, 3, 1)],
    "nothing for Tinkerbell's agent": [tinkerbell],
  };
  for (const [name, address] of Object.entries({ api, boot, metadata })) {
    cases[`nothing for ${name}`] = [address];
    cases[`headers for ${name}`] = [address, 'GET / HTTP/1.1\r\nHo'];
    cases[`a second request's headers for ${name}`] = [address, head('GET /healthz'), 'GET / HTTP/1.1\r\nHo'];
  }
  const clients = {};
  for (const [name, [address, ...parts]] of Object.entries(cases))
    clients[name] = { address, port: (await stall(address, ...parts)).localPort };
  // Agents fetch images from the boot address over TLS.
  const socket = await stall(boot);
  clients['a download over TLS'] = { address: boot, port: socket.localPort };
  connectTls({ socket, rejectUnauthorized: false })
    .on('error', () => {})
    .write(head(`GET ${initrd}`));
  const call = await stall(tinkerbell);
  const session = connectHttp2(`http://${tinkerbell}`, { createConnection: () => call }).on('error', () => {});
  const headers = {
    ':method': 'POST',
    ':path': '/proto.WorkflowService/GetAction',
    'content-type': 'application/grpc',
  };
  session
    .request(headers)
    .on('error', () => {})
    .write(Buffer.of(0, 0));
  clients["a call of Tinkerbell's agent"] = { address: tinkerbell, port: call.localPort };
  expect(await stillOpen(clients)).toEqual(Object.keys(clients));

  const quietWatch = await fetch(`${server.url}/api/v1/images?watch=true`, {
    headers: { authorization: `Bearer ${server.token}` },
  });
  const [uploaded, downloaded] = await Promise.all([
    uploadSlowly(randomImage(2)),
    downloadSlowly(server.bootUrl + initrd, bootFiles['initrd.img'].length),
  ]);
  expect(uploaded).toMatch(/^HTTP\/1.1 200/);
  expect(downloaded.equals(bootFiles['initrd.img'])).toBe(true);
  let watched = '';
  for await (const data of quietWatch.body) {
    watched += Buffer.from(data);
    if (watched.includes('"slow"')) break;
  }
  expect(watched).toContain('"slow"');

  await expect.poll(() => stillOpen(clients), { interval: 250, timeout: 40_000 }).toEqual([]);
  await expect.poll(openDataFiles).toEqual([]);
  await expect.poll(() => query('select lease_until from image_contents')).toEqual([{ lease_until: null }]);
  await expect.poll(() => query("select query from pg_stat_activity where state like 'idle in%'")).toEqual([]);
  expect((await server.ok('GET', '/images')).items.map(({ metadata }) => metadata.name)).toEqual(['slow']);
});

it('closes the stream of a refused agent that stalls, so that its connection is idle', async () => {
  const session = connectHttp2(`https://${server.addresses.agent}`, { rejectUnauthorized: false });
  onTestFinished(() => session.destroy());
  const call = session.request({
    ':method': 'POST',
    ':path': AgentServiceService.work.path,
    'content-type': 'application/grpc',
  });
  call.resume().write(Buffer.of(0, 0));
  expect((await once(call, 'response'))[0]['grpc-message']).toBeTruthy();
  await expect.poll(() => call.closed).toBe(true);
});

it('holds little memory for many stalled clients, and serves others meanwhile', async () => {
  const before = peakMemory();
  const [body, image] = [Buffer.alloc(30 * MiB, '#'), randomImage(3)];
  const many = (count: number, one: (index: number) => Promise<Socket>) =>
    Promise.all(Array.from({ length: count }, (_, n) => one(n)));
  await many(100, () => stall(boot, head(`GET ${initrd}`)));
  await many(60, (index) => stall(api, upload(`many-${index}`, 2 * image.length), image));
  const senders = await many(30, () => stall(api, head('POST /api/v1/apply', body.length + 1), body));
  await expect.poll(() => senders.filter((each) => each.writableLength > 0 && !each.destroyed)).toHaveLength(0);
  await server.apply([hardware('meanwhile')]);
  // Together they have sent, or asked for, nearly 2 GiB.
  expect((peakMemory() - before) / MiB).toBeLessThan(450);

  for (const socket of sockets.splice(0)) socket.resetAndDestroy();
  await expect.poll(() => query('select from image_contents where lease_until is not null')).toEqual([]);
  const late = await stall(api, upload('late', image.length), image);
  expect(String((await once(late, 'data'))[0])).toMatch(/^HTTP\/1.1 200/);
});
