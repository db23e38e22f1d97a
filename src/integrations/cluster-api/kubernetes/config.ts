import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { load } from 'js-yaml';
import { z } from 'zod';
import { IngotError, messageOf } from '../../../contract/schema/errors.ts';
import { decodeText } from '../../../contract/schema/yaml.ts';

/** The provider's own access. It never guesses a cluster, because each IngotMachine there takes and erases a machine. */
export function ownConfig(file: string | undefined): KubeConfig {
  const config = new KubeConfig();
  if (file === undefined) {
    if (!process.env.KUBERNETES_SERVICE_HOST)
      throw new IngotError('invalid', 'this is not a pod. Name the management cluster with --kubeconfig FILE');
    config.loadFromCluster();
    return config;
  }
  try {
    config.loadFromString(decodeText(readFileSync(file)));
    config.makePathsAbsolute(dirname(file));
  } catch (error) {
    // A YAML error goes on to quote the file.
    const why = error instanceof TypeError ? 'it is empty, or is no kubeconfig' : messageOf(error).split('\n')[0];
    throw new IngotError('invalid', `cannot read the kubeconfig ${file}: ${why}`);
  }
  if (!config.getCurrentCluster())
    throw new IngotError('invalid', `${file} has no current context. Choose one with: kubectl config use-context`);
  return config;
}

/** What Cluster API writes: one cluster, and one user with a certificate. */
const workloadConfig = z.object({
  clusters: z.tuple([
    z.object({
      cluster: z.object({ server: z.url({ protocol: /^https$/ }), 'certificate-authority-data': z.string() }),
    }),
  ]),
  users: z.tuple([
    z.object({ user: z.object({ 'client-certificate-data': z.string(), 'client-key-data': z.string() }) }),
  ]),
});

/** Anyone who can write a Secret can write this text. The library would run the programs and read the files that it names. */
export function untrustedConfig(text: string): KubeConfig {
  const config = new KubeConfig();
  try {
    const {
      clusters: [{ cluster }],
      users: [{ user }],
    } = workloadConfig.parse(load(text, { maxAliases: 0 }));
    config.loadFromClusterAndUser(
      { name: 'workload', server: cluster.server, caData: cluster['certificate-authority-data'], skipTLSVerify: false },
      { name: 'admin', certData: user['client-certificate-data'], keyData: user['client-key-data'] },
    );
  } catch {
    throw new Error(
      "the cluster's kubeconfig must have one HTTPS server and one user, and hold their certificates itself",
    );
  }
  return config;
}
