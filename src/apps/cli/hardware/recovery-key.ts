import type { Command } from 'commander';
import { IngotError } from '../../../contract/schema/errors.ts';
import { counted } from '../../../contract/schema/fleet.ts';
import { hardwareSchema } from '../../../contract/schema/hardware.ts';
import type { RecoveryKeys } from '../../../contract/schema/recovery-key.ts';
import { recordPath } from '../../client/client.ts';
import { examples } from '../arguments.ts';
import { connect } from '../connect.ts';
import { formatTime, print } from '../output.ts';

export function addRecoveryKeyCommand(hardware: Command): void {
  hardware
    .command('recovery-key <name>')
    .description(
      "Print the recovery keys of a machine's encrypted volumes. Only an admin can, and each read is audited. The name can also be a deleted machine's, or a volume's UUID.",
    )
    .option('--all', 'also the keys of earlier volumes; by default only the newest of each name')
    .addHelpText('after', examples('ingot hardware recovery-key node-01', 'ingot hardware recovery-key node-01 --all'))
    .action(async (name: string, { all }: { all?: boolean }, command: Command) => {
      const path = recordPath(hardwareSchema, name, 'recovery-key');
      const answer = await connect().request<RecoveryKeys>('POST', path, { body: { all } });
      print(command, answer, answer.keys, {
        volume: ({ volume }) => volume,
        key: ({ key }) => key,
        uuid: ({ uuid }) => uuid,
        workflow: ({ workflow }) => workflow,
        time: ({ at }) => formatTime(at),
      });
      if (answer.earlier > 0) console.error(`--all shows ${counted(answer.earlier, 'earlier key')} too`);
      if (answer.keys.some(({ key }) => !key))
        throw new IngotError('failed', 'the server lacks the encryption key of a recovery key. See: ingot key list');
    });
}
