import { execFileSync } from 'node:child_process';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, expect, it } from 'vitest';
import type { Member } from '../../../src/contract/schema/claim.ts';
import { TestServer } from '../../support/server.ts';
import { statusOf } from '../jobs/support.ts';
import { applyExample, example, secrets, userDataOf } from './kubeadm-site.ts';

let server: TestServer;
let members: Member[];
beforeAll(async () => {
  server = await TestServer.start();
  // The workers keep the example's placeholder for a token.
  members = await applyExample(
    server,
    example
      .replace('YOUR-TOKEN', secrets.token)
      .replace('YOUR-CERTIFICATE-KEY', secrets.certificateKey)
      .replaceAll('https://images.example', server.bootUrl),
  );
});
afterAll(() => server.stop());

const fileOf = async (path, member, params?) =>
  load(await userDataOf(server, member.hardware, params)).write_files.find((file) => file.path.endsWith(path)).content;
const configOf = async (member, params?) => loadAll(await fileOf('kubeadm.yaml', member, params));

it('has the first member found the cluster, and all others join it there', async () => {
  const endpoint = `${members[0].address}:6443`;
  const [[init, cluster], ...joins] = await Promise.all(members.map((member) => configOf(member)));
  expect(members.map(({ state }) => state)).toEqual(Array(5).fill('running'));
  expect(init).toMatchObject({ kind: 'InitConfiguration', bootstrapTokens: [{ token: '********' }] });
  expect(cluster).toMatchObject({ controlPlaneEndpoint: endpoint, kubernetesVersion: '1.33.4' });
  for (const [at, [join]] of joins.entries()) {
    const { providerId, address } = members[at + 1];
    expect(join).toMatchObject({
      kind: 'JoinConfiguration',
      discovery: { bootstrapToken: { apiServerEndpoint: endpoint } },
    });
    expect(join.nodeRegistration.kubeletExtraArgs.map(({ value }) => value)).toEqual([providerId, address]);
    expect(join.controlPlane?.localAPIEndpoint.advertiseAddress).toBe(at < 2 ? address : undefined);
  }
});

it('uses a given endpoint', async () => {
  const params = { endpoint: 'api.example' };
  expect((await configOf(members[0], params))[1].controlPlaneEndpoint).toBe('api.example:6443');
  expect((await configOf(members[4], params))[0].discovery.bootstrapToken.apiServerEndpoint).toBe('api.example:6443');
});

it('gives a script that the shell can read, whatever the values', async () => {
  const input = await fileOf('start-kubernetes', members[0], { cni: "it's (odd" });
  expect(execFileSync('sh', ['-n'], { input, encoding: 'utf8' })).toBe('');
});

it('stops at a placeholder before it writes an image, and goes on with real values', async () => {
  const checkOf = async ({ workflow }) => (await statusOf(server, `/workflows/${workflow}`)).actions[0].state;
  for (const { hardware } of [members[0], members[4]]) await server.startAgent(hardware);
  await expect.poll(() => checkOf(members[0])).toBe('success');
  await expect.poll(() => checkOf(members[4])).toBe('failed');
  expect((await server.cli(['workflow', 'logs', members[4].workflow])).stdout).toContain('token must be 6 letters');
});

it('founds no second cluster once a member is ready', async () => {
  await server.sql("update workflows set state = 'success' where id = $1", [members[1].workflowId]);
  await expect.poll(async () => (await configOf(members[0]))[0].kind).toBe('JoinConfiguration');
});
