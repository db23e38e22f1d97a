import { parseArgs } from 'node:util';
import { runCampaign, type Settings } from './campaign.ts';
import { audit } from './ledger.ts';

const defaults = { seed: 1, machines: 50, workflows: 1000, faults: 200 };
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: `${value}` }]),
  ),
});
const settings = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)])) as Settings;
console.log(settings);

const started = performance.now();
const { ledger, weather, injected, workflows, logs } = await runCampaign(settings);
const endings = {};
for (const { status } of workflows)
  endings[status.reason ?? status.state] = (endings[status.reason ?? status.state] ?? 0) + 1;
const faults = audit(ledger, workflows, logs);
console.log({
  seconds: Math.round((performance.now() - started) / 1000),
  injected,
  messages: { dropped: weather.dropped, doubled: weather.doubled },
  scriptsRun: ledger.executions.length,
  resultsAcknowledged: ledger.stored.size,
  endings,
});
console.log(faults.join('\n') || 'The records and the ledger agree.');
process.exitCode = faults.length > 0 ? 1 : 0;
