import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { IngotError, refusal } from '../../../contract/schema/errors.ts';
import { firstBootTexts, type Preview } from '../../../contract/schema/preview.ts';
import { referenceTo } from '../../../contract/schema/project-names.ts';
import type { Page } from '../../../contract/schema/record.ts';
import { didYouMean } from '../../../contract/schema/suggest.ts';
import {
  type StoredTemplateSpec,
  type TemplateRevision,
  type TemplateStatus,
  templateSchema,
} from '../../../contract/schema/template.ts';
import { toYaml } from '../../../contract/schema/yaml.ts';
import { recordPath } from '../../client/client.ts';
import { addRenderOptions, countArgument, examples, type RenderOptions, renderRequestOf } from '../arguments.ts';
import { connect } from '../connect.ts';
import { expandHardwareMap } from '../hardware-map.ts';
import { formatTime, print, printable, printData, printWarnings } from '../output.ts';
import { addFileOptions, addKindCommand, applyFiles, type KindView } from '../records.ts';

const view: KindView<StoredTemplateSpec, TemplateStatus> = {
  schema: templateSchema,
  example: 'linux',
  describe: ({ apiVersion, kind, metadata, spec }) => `---\n${toYaml({ apiVersion, kind, metadata, spec }).trimEnd()}`,
  columns: {
    name: ({ metadata }) => metadata.name,
    revision: ({ metadata }) => metadata.revision,
    format: ({ spec }) => spec.format ?? 'ingot',
    parameters: ({ spec }) => ('source' in spec ? undefined : Object.keys(spec.parameters ?? {}).join(',')),
    description: ({ spec }) => spec.description,
  },
};

async function revisions(name: string, wanted: number | undefined, _: unknown, command: Command): Promise<void> {
  const page = await connect().request<Page<TemplateRevision>>('GET', recordPath(templateSchema, name, 'revisions'));
  if (wanted === undefined) {
    print(command, page, page.items, {
      revision: ({ revision }) => revision,
      created: ({ createdAt }) => formatTime(createdAt),
    });
    return;
  }
  const found = page.items.find(({ revision }) => revision === wanted);
  if (!found)
    throw new IngotError(
      'not_found',
      `${name} has no revision ${wanted}. See them with: ingot template revisions ${name}`,
    );
  if (!printData(command, found)) process.stdout.write(toYaml(found));
}

/** YAML folds a text with a tab or a trailing space into one quoted line, which nobody can check. */
function printText(preview: Preview, name: string): void {
  const texts = [
    ...preview.tasks.flatMap(({ actions }) =>
      actions.map((action) => [action.name, action.with.content ?? action.with.script ?? action.with.answers]),
    ),
    ...firstBootTexts(preview),
  ].filter((entry): entry is [string, string] => typeof entry[1] === 'string');
  const [, text] = texts.find(([each]) => each === name) ?? [];
  if (text === undefined) {
    const hint = didYouMean(
      name,
      texts.map(([each]) => each),
    );
    throw refusal('not_found', [
      { message: `"${name}" is no first-boot file, and no action with a file or a script`, hint },
    ]);
  }
  process.stdout.write(process.stdout.isTTY ? printable(text) : text);
}

export function addTemplateCommands(program: Command): void {
  const template = addKindCommand(program, view);
  const { kind } = templateSchema;

  addFileOptions(template.command('create'))
    .description("Store a new template, Ingot's or Tinkerbell's. With no file and no pipe it reads ./template.yaml.")
    .hook('preAction', (command) => {
      if (!command.opts().file && process.stdin.isTTY && existsSync('template.yaml'))
        command.setOptionValue('file', ['template.yaml']);
    })
    .addHelpText('after', examples('ingot template create --file storage-node.yaml'))
    .action((_: unknown, command: Command) =>
      applyFiles(command, { kind, only: 'create' }, ({ id }) => `Created Template:  ${id}`),
    );

  addFileOptions(template.command('update [name]'))
    .addOption(new Option('-p, --path <file>', "tink's name for --file").conflicts('file'))
    .description('Store a new revision of a template. Workflows that exist keep theirs.')
    .addHelpText('after', examples('ingot template update storage-node --file storage-node.yaml'))
    .action(async (reference: string | undefined, { path }: { path?: string }, command: Command) => {
      if (path) command.setOptionValue('file', [path]);
      const name = reference && referenceTo((await connect().get(templateSchema, reference)).metadata);
      await applyFiles(
        command,
        { kind, name, only: 'update' },
        ({ id, result }) => `${result === 'updated' ? 'Updated' : 'Unchanged'} Template:  ${id}`,
      );
    });

  addRenderOptions(template.command('render <name>'))
    .description('Show the actions and first-boot files that a workflow would get. This stores and starts nothing.')
    .option(
      '--text <name>',
      "print only, and byte for byte, an action's file or script, or a first-boot file such as user-data",
    )
    .addHelpText(
      'after',
      examples(
        'ingot template render linux -r node-01 -p image=https://images.example/os.raw.zst -p sshKeys=@key.pub',
        'ingot template render ubuntu -r node-01 --text user-data',
      ),
    )
    .action(async (name: string, options: RenderOptions & { text?: string }, command: Command) => {
      const body = await expandHardwareMap(await renderRequestOf(options), name);
      const preview = await connect().request<Preview>('POST', recordPath(templateSchema, name, 'render'), { body });
      const { warnings, workers, ...shown } = preview;
      printWarnings(warnings);
      if (options.text !== undefined) printText(preview, options.text);
      else if (!printData(command, preview))
        process.stdout.write(toYaml(Object.keys(workers).length > 0 ? { ...shown, workers } : shown));
    });

  template
    .command('revisions <name>')
    .argument('[revision]', 'the one to show', countArgument)
    .description("List a template's revisions, or show one.")
    .addHelpText('after', examples('ingot template revisions linux', 'ingot template revisions linux 1'))
    .action(revisions);
}
