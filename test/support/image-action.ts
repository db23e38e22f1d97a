import { writeImageAction } from '../../worker-agent/src/actions/write-image.ts';
import { mappedDisks } from '../../worker-agent/src/disk/mapped-disks.ts';

/** Runs write-image on `disk` (a file or loop device, with any properties) as the agent would. */
export async function writeImageTo(disk, input, { host = {}, ...context } = {}) {
  const result = await writeImageAction.run(writeImageAction.definition.input.parse(input), {
    host: { inBootImage: false, disks: mappedDisks([`/dev/sda=${disk}`]), ...host },
    machine: { name: 'node-01', disks: [], pins: [], hasBmc: false },
    signal: new AbortController().signal,
    log() {},
    write() {},
    progress() {},
    willWrite() {},
    pin() {},
    erased() {},
    ...context,
  });
  return result.outputs;
}
