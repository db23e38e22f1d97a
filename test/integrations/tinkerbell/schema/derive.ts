// Prints crd-fields.txt from a checkout of github.com/tinkerbell/tinkerbell, given as the argument.
import { execFileSync } from 'node:child_process';
import { load } from 'js-yaml';

const git = (...args: string[]) => execFileSync('git', ['-C', process.argv[2], ...args], { encoding: 'utf8' }).trim();

function leaves({ properties, items, additionalProperties, type = 'any' }, path: string): string[] {
  if (properties) return Object.keys(properties).flatMap((key) => leaves(properties[key], `${path}.${key}`));
  if (items) return leaves(items, `${path}[]`);
  return typeof additionalProperties === 'object' ? leaves(additionalProperties, `${path}.*`) : [`${path} ${type}`];
}

console.log(
  `# The fields of the v1alpha1 CRDs of tinkerbell/tinkerbell at ${git('rev-parse', 'HEAD')}. See derive.ts.`,
);
for (const file of git('ls-tree', '--name-only', 'HEAD', 'crd/bases/v1alpha1/').split('\n')) {
  const { names, versions } = Object(load(git('show', `HEAD:${file}`))).spec;
  const { properties } = versions[0].schema.openAPIV3Schema;
  for (const root of ['spec', 'status'])
    for (const leaf of leaves(properties[root], root)) console.log(`${names.kind} ${leaf}`);
}
