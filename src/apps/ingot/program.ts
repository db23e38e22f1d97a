import { Command, Option } from 'commander';
import { version } from '../../platform/system/package.ts';
import { examples, projectArgument } from '../cli/arguments.ts';
import { addAccessCommands } from '../cli/commands/access.ts';
import { addApplyCommand } from '../cli/commands/apply.ts';
import { addClaimCommands, addPlacementGroupCommands } from '../cli/commands/claim.ts';
import { addCompletionCommand } from '../cli/commands/completion.ts';
import { addConsoleCommand } from '../cli/commands/console.ts';
import { addDefaultsCommands } from '../cli/commands/defaults.ts';
import { addExplainCommand } from '../cli/commands/explain.ts';
import { addExportCommand } from '../cli/commands/export.ts';
import { addHardwareCommands } from '../cli/commands/hardware.ts';
import { addImageCommands } from '../cli/commands/image.ts';
import { addLoginCommands } from '../cli/commands/login.ts';
import { addNetworkCommands } from '../cli/commands/network.ts';
import { addProjectCommands } from '../cli/commands/project.ts';
import { addRolloutCommands } from '../cli/commands/rollout.ts';
import { addSecretCommands } from '../cli/commands/secret.ts';
import { addTemplateCommands } from '../cli/commands/template.ts';
import { addWarmPoolCommands } from '../cli/commands/warm-pool.ts';
import { addWorkflowCommands } from '../cli/commands/workflow.ts';
import { formats } from '../cli/output.ts';
import { addBackupCommands } from './commands/backup.ts';
import { addClusterApiCommands } from './commands/cluster-api.ts';
import { addDemoCommand } from './commands/demo.ts';
import { addDoctorCommand } from './commands/doctor.ts';
import { addImageBuildCommand } from './commands/image-build.ts';
import { addInitCommand } from './commands/init.ts';
import { addOsCommands } from './commands/os.ts';
import { addServerCommand } from './commands/server.ts';

export function createProgram(): Command {
  const program: Command = new Command('ingot')
    .description('Turns bare machines into running servers.')
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .addOption(new Option('-o, --output <format>', 'a table for people, the others for scripts').choices(formats))
    .addOption(new Option('--format <format>', 'as in tink: like --output, but JSON is {data: [...]}').choices(formats))
    .on('option:format', (format: string) => program.setOptionValue('output', format))
    .option('--no-headers', 'leave out the headings of a table or CSV')
    .addOption(
      new Option('--project <name>', "act in this project; a project's token needs none").argParser(projectArgument),
    )
    .hook('preAction', () => {
      const { project } = program.opts<{ project?: string }>();
      if (project) process.env.INGOT_PROJECT = project;
    })
    .option('-y, --yes', 'confirm without being asked')
    .addHelpText(
      'after',
      `
Environment:
  INGOT_URL      the server; by default the current context, or else http://127.0.0.1:42114
  INGOT_TOKEN    its token; on the server's own host it is found without this
  INGOT_CONTEXT  a context from "ingot login", which wins over both
  INGOT_PROJECT  the same as --project

Exit codes: 0 done, 1 failed, 2 wrong usage. With -o json or -o yaml, stderr ends with the error in that format.
${examples('ingot hardware push --file node-01.yaml', 'ingot workflow create -t linux -r node-01 -p image=URL -p sshKeys=@key.pub --wait')}`,
    );

  program.commandsGroup('Records:');
  addApplyCommand(program);
  addExportCommand(program);
  addExplainCommand(addHardwareCommands(program));
  addTemplateCommands(program);
  addWorkflowCommands(program);
  addClaimCommands(program);
  addPlacementGroupCommands(program);
  addWarmPoolCommands(program);
  addRolloutCommands(program);
  addNetworkCommands(program);
  addImageBuildCommand(addImageCommands(program));
  addDefaultsCommands(program);
  addConsoleCommand(program);

  program.commandsGroup('Access:');
  addLoginCommands(program);
  addAccessCommands(program);
  addProjectCommands(program);
  addSecretCommands(program);
  addCompletionCommand(program);

  program.commandsGroup('Other tools:');
  addClusterApiCommands(program);

  program.commandsGroup("On the server's host:");
  addServerCommand(program);
  addInitCommand(program);
  addDoctorCommand(program);
  addOsCommands(program);
  addBackupCommands(program);
  addDemoCommand(program);
  return program;
}
