import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { expect, test } from 'vitest';
import { ownConfig, untrustedConfig } from '../../../src/integrations/cluster-api/kubernetes/config.ts';
import { scratch } from '../../worker-agent/disk/fixtures.ts';

const CLUSTER = { server: 'https://192.0.2.10:6443', 'certificate-authority-data': 'Y2E=' };
const USER = { 'client-certificate-data': 'Y2VydA==', 'client-key-data': 'a2V5' };

const kubeconfig = (cluster: object, user: object) =>
  dump({
    'current-context': 'a',
    clusters: [{ name: 'a', cluster }],
    users: [{ name: 'a', user }],
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
  });

function saved(content: string | Buffer) {
  const file = join(scratch(), 'kubeconfig');
  writeFileSync(file, content);
  return file;
}

test("the provider's own may be saved by PowerShell, and name files beside it", () => {
  const text = kubeconfig({ server: CLUSTER.server, 'certificate-authority': 'ca.crt' }, USER);
  const file = saved(Buffer.from(`\ufeff${text}`, 'utf16le'));
  expect(ownConfig(file).getCurrentCluster().caFile).toBe(join(file, '../ca.crt'));
});

test('one that is empty or damaged is refused, and not quoted', () => {
  expect(() => ownConfig(saved(''))).toThrow('it is empty');
  expect(() => ownConfig(saved('users:\n\t- token: s3cret'))).toThrow(/^cannot read the kubeconfig (?!.*s3cret)/s);
});

test("a cluster's, from a Secret, can name no program, file or proxy", () => {
  const config = untrustedConfig(
    kubeconfig(
      { ...CLUSTER, 'proxy-url': 'http://192.0.2.1', 'insecure-skip-tls-verify': true },
      { ...USER, exec: { command: 'true' }, 'token-file': '/token' },
    ),
  );
  expect([config.getCurrentCluster(), config.getCurrentUser()]).toEqual([
    { name: 'workload', server: CLUSTER.server, caData: 'Y2E=', skipTLSVerify: false },
    { name: 'admin', certData: 'Y2VydA==', keyData: 'a2V5' },
  ]);
  expect(() => untrustedConfig(kubeconfig(CLUSTER, { exec: { command: 'true' } }))).toThrow('hold their certificates');
});
