import { readFileSync } from 'node:fs';
import { packagePath } from '../../../src/platform/system/package.ts';
import type { TestServer } from '../../support/server.ts';
import { available, statusOf } from '../jobs/support.ts';

export const example = readFileSync(packagePath('docs/examples/kubeadm.yaml'), 'utf8');
export const secrets = { token: 'abc123.0123456789abcdef', certificateKey: 'c0de'.repeat(16) };

/** Applies the example to five machines, and gives its members: the control plane's first. */
export async function applyExample(server: TestServer, text = example) {
  await available(
    server,
    'control',
    ['r1', 'r2', 'r3'].map((rack) => ({ role: 'control', rack })),
    { addressed: true },
  );
  await available(server, 'worker', [{ role: 'worker' }, { role: 'worker' }], { addressed: true });
  // The example's image does not exist, so the server must not fetch it.
  await server.apply(text.replaceAll('  template: kubeadm\n', '$&  directDownload: true\n'));
  const claims = await Promise.all(['control-plane', 'workers'].map((name) => statusOf(server, `/claims/${name}`)));
  return claims.flatMap(({ members }) => members);
}

export async function userDataOf(server: TestServer, hardware: string, more: object = {}): Promise<string> {
  const params = {
    image: 'http://192.0.2.1/os',
    sshKeys: ['ssh-ed25519 AAAA'],
    version: '1.33.4',
    ...secrets,
    ...more,
  };
  return (await server.ok('POST', '/templates/kubeadm/render', { hardware, params })).cloudInit.userData;
}
