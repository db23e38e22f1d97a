import type { Command } from 'commander';
import { IngotError, type Problem } from '../../../contract/schema/errors.ts';
import { type Workflow, workflowSchema } from '../../../contract/schema/workflow.ts';
import { type Client, recordPath } from '../../client/client.ts';
import {
  addRenderOptions,
  collectPair,
  durationArgument,
  examples,
  type Pair,
  type RenderOptions,
  renderRequestOf,
} from '../arguments.ts';
import { connect } from '../connect.ts';
import { expandHardwareMap } from '../hardware-map.ts';
import { confirmed, globals, print, printable, printWarnings } from '../output.ts';
import { addKindCommand, printRecords } from '../records.ts';
import { cancel } from '../workflow/cancel.ts';
import { confirmWorkflows } from '../workflow/confirm.ts';
import { showEvents, showLogs } from '../workflow/follow.ts';
import { actionColumns, workflowView } from '../workflow/view.ts';
import { waitFor } from '../workflow/wait.ts';

interface CreateOptions extends RenderOptions {
  template: string;
  name?: string;
  label?: Pair[];
  timeout?: string;
  startTimeout?: string;
  idempotencyKey?: string;
  wait?: boolean;
}

async function report(command: Command, client: Client, workflow: Workflow, headline: string): Promise<void> {
  const { output = 'table' } = globals(command);
  const { name } = workflow.metadata;
  if (output === 'table') console.log(headline);
  if (command.opts().wait) await waitFor(command, client, workflow);
  else if (output !== 'table') printRecords(command, workflowView, [workflow]);
  else console.error(printable(`${name}: ${workflow.status.message}\nFollow it with: ingot workflow wait ${name}`));
}

/** The lines of a request that this command made up would mean nothing to its user. */
function dropOwnLines(problems: Problem[] = []): void {
  for (const problem of problems) if (!problem.file) problem.line = undefined;
}

async function create(options: CreateOptions, command: Command): Promise<void> {
  const { template, name, label, timeout, startTimeout, idempotencyKey } = options;
  const client = connect();
  const spec = {
    template,
    ...(await expandHardwareMap(await renderRequestOf(options), template)),
    timeout,
    startTimeout,
  };
  const metadata = { name, labels: label && Object.fromEntries(label) };
  const headers = idempotencyKey === undefined ? undefined : { 'idempotency-key': encodeURIComponent(idempotencyKey) };
  const { warnings, ...workflow } = await confirmed(command, (reinstall) =>
    client
      .request<Workflow & { warnings?: Problem[] }>('POST', '/workflows', {
        headers,
        body: { metadata, spec: { ...spec, reinstall } },
      })
      .catch((error: unknown) => {
        if (error instanceof IngotError) dropOwnLines(error.problems);
        throw error;
      }),
  );
  dropOwnLines(warnings);
  printWarnings(warnings);
  await report(command, client, workflow, `Created Workflow:  ${workflow.metadata.id}`);
}

async function retry(name: string, { fromStart }: { fromStart?: boolean }, command: Command): Promise<void> {
  const client = connect();
  const path = recordPath(workflowSchema, name, 'retry');
  const workflow = await confirmed(command, (reinstall) =>
    client.request<Workflow>('POST', path, { body: { fromStart, reinstall } }),
  );
  await report(command, client, workflow, `Retrying ${workflow.metadata.name}`);
}

async function state(name: string, _: unknown, command: Command): Promise<void> {
  const workflow = await connect().get(workflowSchema, name);
  if ((globals(command).output ?? 'table') === 'table') printRecords(command, workflowView, [workflow]);
  else print(command, workflow.status, workflow.status.actions, actionColumns);
}

export function addWorkflowCommands(program: Command): void {
  const workflow = addKindCommand(program, workflowView);
  const verb = (usage: string, description: string, ...lines: string[]): Command =>
    workflow
      .command(usage)
      .description(description)
      .addHelpText('after', examples(...lines.map((line) => `ingot workflow ${line}`)));

  addRenderOptions(
    verb(
      'create',
      'Run a template on a machine, which boots the agent at its next netboot. It asks before it touches an installed machine, and waits for "confirm" before it cuts the power of a running one.',
      'create -t linux -r node-01 -p image=https://images.example/os.raw.zst -p sshKeys=@~/.ssh/id_ed25519.pub',
      'create -t linux -r 52:54:00:12:34:56 --params-file site.yaml --yes --wait',
    ).requiredOption('-t, --template <template>', 'a name or id'),
  )
    .option('--name <name>', 'by default one is made up')
    .option('--label <key=value>', 'a label; repeatable', collectPair)
    .option('--timeout <duration>', "replaces the template's limit for the whole run")
    .option('--start-timeout <duration>', "replaces the template's limit on waiting for the machine")
    .option('--idempotency-key <key>', 'the same command with the same key gives the same workflow')
    .option('-w, --wait', 'show its progress until it ends')
    .action(create);

  verb(
    'confirm [names...]',
    'Let workflows cut the power of machines that may be running a system of their own, and go on.',
    'confirm install-node-01',
    'confirm -l rollout=upgrade',
  )
    .option('-l, --selector <labels>', 'in place of names: those with these labels that wait for confirmation now')
    .action(confirmWorkflows);

  verb('state <name>', 'Show where a workflow stands, action by action.', 'state install-node-01').action(state);

  verb(
    'wait <name>',
    'Show progress until a workflow ends. Exits 0 on success alone.',
    'wait install-node-01 --timeout 30m',
  )
    .option('--timeout <duration>', 'stop waiting after this long; the workflow goes on', durationArgument)
    .action(async (name: string, { timeout }: { timeout?: number }, command: Command) => {
      const client = connect();
      await waitFor(command, client, await client.get(workflowSchema, name), timeout);
    });

  verb('events <name>', 'Show what has happened to a workflow.', 'events install-node-01 -f')
    .option('-f, --follow', 'go on until it ends')
    .action(showEvents);
  verb('logs <name>', "Show its actions' output.", 'logs install-node-01 -f')
    .option('-f, --follow', 'go on until it ends')
    .action(showLogs);

  verb(
    'cancel [name]',
    'Stop the running action, disarm the netboot, and say whether a disk was written.',
    'cancel install-node-01',
    'cancel -r node-01',
  )
    .option('-r, --hardware <hardware>', "in place of a name: this machine's unfinished workflow")
    .action(cancel);

  verb(
    'retry <name>',
    'Run a workflow again from the action that did not succeed.',
    'retry install-node-01',
    'retry install-node-01 --from-start',
  )
    .option('--from-start', 'run every action again')
    .option('-w, --wait', 'show its progress until it ends')
    .action(retry);
}
