import { readdirSync, readFileSync } from 'node:fs';
import { loadAll } from 'js-yaml';
import { withValueAt } from '../../../contract/schema/private-fields.ts';
import { toYaml } from '../../../contract/schema/yaml.ts';
import { packagePath, version } from '../../../platform/system/package.ts';
import { crds } from './crds.ts';

export const PROVIDER = 'infrastructure-ingot';

type Manifest = { kind: string; metadata: { labels?: object } };

const shipped = (name: string): string => readFileSync(packagePath('deploy/cluster-api', name), 'utf8');

/** Only clusterctl fills in the Secret's variables. kubectl would store them as they are, over a real token. */
export function components(image: string, reader: 'clusterctl' | 'kubectl'): string {
  const [namespace, ...others] = loadAll(shipped('components.yaml').replace('IMAGE', () => JSON.stringify(image)));
  return ([namespace, ...crds, ...others] as Manifest[])
    .filter(({ kind }) => reader === 'clusterctl' || kind !== 'Secret')
    .map((each) => withValueAt(each, ['metadata', 'labels', 'cluster.x-k8s.io/provider'], PROVIDER))
    .map(toYaml)
    .join('---\n');
}

/** By name, the files of clusterctl's folder for this version. */
export function releaseFiles(image: string): Record<string, string> {
  const [major, minor] = version.split('.').map(Number);
  const releaseSeries = [{ major, minor, contract: 'v1beta2' }];
  const templates = readdirSync(packagePath('deploy/cluster-api')).filter((name) => name.startsWith('cluster'));
  return {
    'metadata.yaml': toYaml({ apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3', kind: 'Metadata', releaseSeries }),
    'infrastructure-components.yaml': components(image, 'clusterctl'),
    ...Object.fromEntries(templates.map((name) => [name, shipped(name)])),
  };
}
