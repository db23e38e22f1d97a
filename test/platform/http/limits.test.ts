import { connect } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { hardware, script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([hardware('node')]);
});
afterAll(() => server.stop());

const aliases = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`).join(', ')}]`);

it.each([
  ['an alias bomb', ['a0: &a0 x', ...aliases].join('\n'), 'once its aliases are expanded'],
  ['deep nesting', '['.repeat(100_000), /nest|depth/i],
  ['a body that is too large', '#'.repeat(33 << 20), 'Split it into several'],
])('refuses %s', async (_, body, message) => {
  const { status, body: error } = await server.api('POST', '/apply', body);
  expect([400, 413]).toContain(status);
  expect(error.message).toMatch(message);
});

it.each([
  ['sends all of it before it reads', 33 << 20],
  ['stops halfway', 1 << 20],
])('says that a body is too large to a client that %s', async (_, sent) => {
  const { hostname, port } = new URL(server.url);
  const socket = connect(Number(port), hostname).pause();
  socket.on('error', () => {}); // The write and the read report it.
  const head = [
    'POST /api/v1/apply HTTP/1.1',
    `Host: ${hostname}`,
    `Authorization: Bearer ${server.token}`,
    'Content-Type: application/yaml',
    `Content-Length: ${33 << 20}`,
  ];
  await promisify(socket.write.bind(socket))(`${head.join('\r\n')}\r\n\r\n${'#'.repeat(sent)}`);
  expect(await readText(socket)).toMatch(/^HTTP\/1.1 413 .*Split it into several/s);
});

const loops = (depth: number) => '{{#each @root.params.list}}'.repeat(depth) + '{{/each}}'.repeat(depth);

it.each([
  ['loops for ever', [loops(8)], 'more than a million times'],
  ['has many long loops', Array(1000).fill(`true ${loops(3)}`), 'the template as a whole'],
  ['doubles a text', [`{{json ${'(json '.repeat(60)}"x"${')'.repeat(60)}}}`], 'more than 8 MiB'],
  ['nests blocks', [loops(5000)], 'more than 100 deep'],
])('refuses a template that %s', async (_, texts, message) => {
  const parameters = { list: { type: 'list', default: [...Array(90).keys()] } };
  const actions = texts.map((text, index) => script(`a${index}`, text));
  const applied = await server.api('POST', '/apply', [template('runaway', actions, { parameters })]);
  const { status, body } =
    applied.status === 200 ? await server.api('POST', '/templates/runaway/render', { hardware: 'node' }) : applied;
  expect(status).toBe(400);
  expect(JSON.stringify(body.problems)).toContain(message);
});
