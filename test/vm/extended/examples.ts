import { writeFile } from 'node:fs/promises';
import { onTestFinished } from 'vitest';
import { Lab } from '../../../src/apps/lab/lab.ts';
import type { Machine } from '../../../src/apps/lab/machine.ts';

/** A lab whose server has the templates of docs/examples, until the test ends. */
export async function labWithExamples(...names: string[]) {
  const lab = await Lab.create();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(lab.report());
    await lab.close();
  });
  await lab.startServer();
  for (const name of names) await lab.ingot(['apply', '-f', `docs/examples/${name}.yaml`]);
  return lab;
}

/** Runs a workflow named after its template, switching the machine on if need be. Returns its logs. */
export async function runTemplate(lab: Lab, machine: Machine, template: string, params: object = {}) {
  const file = `${lab.directory}/${template}.json`;
  await writeFile(file, JSON.stringify(params));
  const target = ['-t', template, '-r', machine.name, '--name', template];
  await lab.ingot(['workflow', 'create', ...target, '--params-file', file]);
  if (!machine.isOn) machine.powerOn();
  const failure = await lab.ingot(['workflow', 'wait', template, '--timeout', '30m']).then(() => undefined, String);
  const logs = await lab.ingot(['workflow', 'logs', template]);
  if (failure) throw new Error(`${failure}\n${logs}`);
  return logs;
}

export async function runActions(lab: Lab, machine: Machine, name: string, actions: object[]) {
  const named = actions.map((action, index) => ({ name: `step ${index + 1}`, ...action }));
  await lab.apply('Template', name, { tasks: [{ name, actions: named }] });
  return runTemplate(lab, machine, name);
}
