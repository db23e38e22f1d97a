import { counter } from './per-file.ts';

const nextMachine = counter();

export function macFor(index: number) {
  return `52:54:${index
    .toString(16)
    .padStart(8, '0')
    .replace(/..(?!$)/g, '$&:')}`;
}

export function hardware(name: string, spec: object = {}, labels?: Record<string, string>) {
  return {
    apiVersion: 'ingot/v1',
    kind: 'Hardware',
    metadata: { name, labels },
    spec: { interfaces: [{ mac: macFor(nextMachine()) }], ...spec },
  };
}

export function template(name: string, actions: object[], spec: object = {}) {
  return {
    apiVersion: 'ingot/v1',
    kind: 'Template',
    metadata: { name },
    spec: { tasks: [{ name: 'main', actions }], ...spec },
  };
}

export function workflow(name: string, spec: object) {
  return { apiVersion: 'ingot/v1', kind: 'Workflow', metadata: { name }, spec };
}

export function script(name: string, text: string, more: object = {}) {
  return { name, uses: 'run', with: { script: text }, ...more };
}
