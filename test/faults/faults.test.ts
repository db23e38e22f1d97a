import { beforeAll, expect, it } from 'vitest';
import { runCampaign } from './campaign.ts';
import { audit } from './ledger.ts';

let outcome: Awaited<ReturnType<typeof runCampaign>>;
beforeAll(async () => {
  outcome = await runCampaign({ seed: 1, machines: 15, workflows: 45, faults: 10 });
}, 600_000);

it('runs each action once and in order, loses nothing that it acknowledged, and ends every workflow', () => {
  const { ledger, workflows, logs, injected } = outcome;
  expect(audit(ledger, workflows, logs)).toEqual([]);
  expect(workflows).toHaveLength(45);
  expect(Object.keys(injected)).toHaveLength(9);
});

it.each([
  ['ran twice', ({ ledger, own }) => ledger.executions.push(own.at(-1))],
  ['ran out of order', ({ ledger, own }) => ledger.executions.splice(ledger.executions.indexOf(own[0]), 1)],
  ['has vanished', ({ workflows, workflow }) => workflows.splice(workflows.indexOf(workflow), 1)],
  ['lost its result', ({ workflows }) => workflows.map(({ status }) => status.actions[0].attempts.splice(0))],
  ['has its output 0 times', ({ logs }) => logs.clear()],
  ['is running with no fault to explain it', ({ workflow }) => Object.assign(workflow.status, { state: 'running' })],
])('has an audit that would notice what %s', (words, spoil) => {
  const { ledger, workflows, logs } = structuredClone(outcome);
  const workflow = workflows.find(({ status }) => status.state === 'success');
  spoil({
    ledger,
    workflows,
    logs,
    workflow,
    own: ledger.executions.filter((each) => each.workflow === workflow.metadata.name),
  });
  expect(audit(ledger, workflows, logs).join('\n')).toContain(words);
});
