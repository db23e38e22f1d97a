import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import { counted, listed } from '../../../contract/schema/fleet.ts';
import {
  type Rollout,
  type RolloutPreview,
  type RolloutSpec,
  rolloutSchema,
  type Target,
} from '../../../contract/schema/rollout.ts';
import { recordPath } from '../../client/client.ts';
import { addParameterOptions, countArgument, type ParameterOptions, parametersOf } from '../arguments.ts';
import { connect } from '../connect.ts';
import { report } from '../jobs/follow.ts';
import { addSelectorOptions, type SelectorOptions, selectorOf } from '../jobs/selector.ts';
import { addConfirmVerb, addWaitVerb, withDirectDownload } from '../jobs/verbs.ts';
import { paceOf, rolloutView } from '../jobs/views.ts';
import { type Columns, confirm, print, printWarnings, tableOf } from '../output.ts';
import { addKindCommand } from '../records.ts';
import { submit } from '../requests.ts';
import { verbAdder, withWait } from '../verbs.ts';

type Pace = Pick<RolloutSpec, 'maxParallel' | 'topologyKey' | 'maxPerDomain' | 'maxFailures'>;

interface CreateOptions extends SelectorOptions, ParameterOptions, Partial<Pace> {
  template: string;
  claim?: string;
  canary?: number | true;
  directDownload?: boolean;
  dryRun?: boolean;
}

const listColumns: Columns<Target> = {
  hardware: ({ hardware }) => hardware,
  domain: ({ domain }) => domain,
  holds: ({ installed }) => installed,
  plan: ({ state, message }) => (state === 'skipped' ? `skip: ${message}` : 'run'),
};

/** Asks, and then creates the rollout for exactly the machines that it showed, whatever the selector matches by then. */
async function create(name: string, options: CreateOptions, command: Command): Promise<void> {
  const { template, claim, directDownload, canary, maxParallel, topologyKey, maxPerDomain, maxFailures } = options;
  const selector = selectorOf(options);
  if (selector === undefined && claim === undefined)
    command.error('error: choose machines with --selector, --match or --claim');
  const pace = { canary: canary === true ? 1 : canary, maxParallel, topologyKey, maxPerDomain, maxFailures };
  const spec = { selector, claim, template, directDownload, ...(await parametersOf(options)), ...pace };
  const client = connect();
  const preview = await client.request<RolloutPreview>('POST', '/rollouts/preview', { body: { spec } });
  const chosen = preview.targets.filter(({ state }) => state === 'waiting');
  const installed = chosen.filter((target) => target.installed).length;
  const { running } = preview;
  const summary = [
    `This runs ${preview.template.name} on ${counted(chosen.length, 'machine')} and skips ${preview.targets.length - chosen.length}: ${paceOf(pace)}.`,
    ...preview.images.map(({ name, digest }) => `It installs ${name} as that is now (${digest.slice(0, 19)}).`),
    ...(installed > 0 ? [`It may erase ${counted(installed, 'installed system')}.`] : []),
    ...(running.length > 0 ? [`It cuts the power of those that are on, with no shutdown: ${listed(running)}.`] : []),
  ].join('\n');

  if (options.dryRun) print(command, preview, preview.targets, listColumns);
  else console.error(tableOf(preview.targets, listColumns));
  printWarnings(preview.warnings);
  if (chosen.length === 0) throw new IngotError('conflict', 'every machine would be skipped');
  console.error(summary);
  if (options.dryRun) return;
  if (!(await confirm(command, 'Go on?')))
    throw new IngotError('confirmation_required', 'nothing was started. To confirm without being asked, pass --yes');

  const approved = {
    hardware: chosen.map(({ hardware }) => hardware),
    approvedAt: preview.listedAt,
    templateRevision: preview.template.revision,
    reinstall: installed + running.length > 0 || undefined,
  };
  const body = { metadata: { name }, spec: { ...spec, ...approved } };
  await report(command, client, rolloutView, await submit(client, rolloutSchema, body, { quiet: true }));
}

async function runVerb(name: string, _: unknown, command: Command): Promise<void> {
  const client = connect();
  const rollout = await client.request<Rollout>('POST', recordPath(rolloutSchema, name, command.name()));
  const { changedSince } = rollout.status;
  if (changedSince && /^(resume|retry)$/.test(command.name())) {
    const message = `${name} keeps what it was approved with, and ignores the changes to ${changedSince.join(', ')}`;
    printWarnings([{ message, hint: 'To install those, create a new rollout' }]);
  }
  await report(command, client, rolloutView, rollout);
}

export function addRolloutCommands(program: Command): void {
  const verb = verbAdder(addKindCommand(program, rolloutView));

  const createCommand = verb(
    'create <name>',
    'Show the machines that a template would run on, ask, and then run it on exactly those.',
    'create rack-1 -l rack=r1 -t linux --params-file site.yaml --canary --max-parallel 5 --max-failures 2',
    'create firmware -l vendor=acme -t flash --max-parallel 20 --topology-key rack --max-per-domain 2 --dry-run',
  ).requiredOption('-t, --template <template>', 'a name or id');
  addSelectorOptions(createCommand).option(
    '--claim <claim>',
    "this claim's members; without it, claimed machines are skipped",
  );
  withWait(withDirectDownload(addParameterOptions(createCommand)))
    .option('--canary [count]', 'this many, by default 1, must succeed before the others start', countArgument)
    .option('--max-parallel <count>', 'the most at a time, by default 1', countArgument)
    .option('--topology-key <label>', 'the label whose values are the failure domains, such as rack')
    .option('--max-per-domain <count>', 'the most at a time in each failure domain, by default 1', countArgument)
    .option('--max-failures <count>', 'stop at this many failures, by default 1', countArgument)
    .option('--dry-run', 'show the machines, and start nothing')
    .action(create);

  addWaitVerb(verb, rolloutView, 'Show progress until a rollout ends, stops or is paused. Exits 0 only on success.');
  addConfirmVerb(verb, rolloutView);
  verb('pause <name>', 'Start no more machines, and let the running ones finish.', 'pause rack-1').action(runVerb);
  withWait(
    verb('resume <name>', 'Go on with the machines that wait, after a pause or a stop.', 'resume rack-1'),
  ).action(runVerb);
  withWait(verb('retry <name>', 'Run the failed machines again from the start, and go on.', 'retry rack-1')).action(
    runVerb,
  );
  verb('cancel <name>', 'End a rollout for good, and cancel its unfinished workflows.', 'cancel rack-1').action(
    runVerb,
  );
}
