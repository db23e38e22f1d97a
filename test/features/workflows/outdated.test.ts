import { afterAll, beforeAll, expect, test } from 'vitest';
import { hardware, macFor, script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';

const lan = (gateway: string) => ({
  kind: 'Network',
  metadata: { name: 'lan' },
  spec: { cidr: '198.51.100.0/24', interface: 'absent0', gateway, dhcp: { mode: 'external' } },
});

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([lan('198.51.100.1')]);
});
afterAll(() => server?.stop());

let count = 100;
const port = () => ({ mac: macFor(++count), address: `198.51.100.${count}/24` });
const SEEDING = [script('mark', 'echo ran >$SCRATCH.ran'), { name: 'seed', uses: 'cloud-init' }];

/** A workflow for a machine with one port, and a way to change that machine's record. */
async function planned(actions: object[] = SEEDING) {
  const nic = port();
  const work = await scenario(server, actions, { hardware: { interfaces: [nic] } });
  const change = async (fields: object, spec: object = {}) => {
    const { warnings } = await server.apply([hardware(work.name, { interfaces: [{ ...nic, ...fields }], ...spec })]);
    return warnings.map(({ message }) => message).join('\n');
  };
  const cancel = () => server.ok('POST', `/workflows/${work.name}/cancel`, {});
  return { ...work, nic, change, cancel, retry: () => server.cli(['workflow', 'retry', work.name]) };
}

test.each([
  ['its MAC', () => [{ mac: port().mac }]],
  ['its address', () => [{ address: port().address }]],
  ['its interfaces', () => [{ mtu: 9000 }]],
  ['its hostname', () => [{}, { hostname: 'other' }]],
  ['its BMC', () => [{}, { bmc: { address: 'webhook+http://127.0.0.1:1/power' } }]],
])('a retry is refused once %s has changed', async (what, change) => {
  const work = await planned();
  await work.cancel();
  await work.change(...change());
  expect((await work.retry()).stderr).toContain(`${work.name} has changed since ${work.name} was planned: ${what}`);
  expect((await work.status()).state).toBe('cancelled');
});

test('a retry goes ahead if the plan has no use for what changed, or the change is undone', async () => {
  const [plain, pasting] = [
    await planned([script('a', 'true')]),
    await planned([script('a', 'echo {{hardware.mac}}')]),
  ];
  for (const work of [plain, pasting]) {
    await work.cancel();
    await work.change({ mac: port().mac });
  }
  expect((await plain.retry()).code).toBe(0);
  expect((await pasting.retry()).stderr).toContain('its MAC');
  await pasting.change({});
  expect((await pasting.retry()).code).toBe(0);
});

test('a pending workflow whose machine changes says so at once, and runs nothing', async () => {
  const work = await planned();
  expect.soft(await work.change({ mac: port().mac })).toContain(`${work.name} will be refused`);
  await work.agent();
  expect(await work.ended()).toMatchObject({ reason: 'refused', message: expect.stringContaining(work.nic.mac) });
  expect(work.read('ran')).toBe('');
});

test('a change to the Network counts too', async () => {
  const work = await planned();
  const { warnings } = await server.apply([lan('198.51.100.2')]);
  expect.soft(JSON.stringify(warnings)).toContain(`${work.name} will be refused`);
  await work.cancel();
  expect((await work.retry()).stderr).toContain('what it takes from its Network');
});

test('a new MAC for an installed machine says that its seed has the old one', async () => {
  const work = await planned();
  await work.cancel();
  const installed = {
    at: new Date().toISOString(),
    workflow: 'w',
    workflowId: 'w',
    template: 't',
    templateRevision: 1,
  };
  await server.sql('update hardware set status = status || $2 where name = $1', [work.name, { installed }]);
  expect(await work.change({}, { cordoned: true })).toBe('');
  expect(await work.change({ mac: port().mac })).toContain(`its seed has the old MAC ${work.nic.mac}`);
});
