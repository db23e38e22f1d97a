import { z } from 'zod';
import { installationSchema, pinsSchema } from '../../contract/schema/hardware.ts';
import { lifecycleSchema } from '../../contract/schema/lifecycle.ts';
import { parse } from '../../contract/schema/validate.ts';
import { abandonedWipe } from '../../contract/schema/wipes.ts';
import type { StoredStatus } from './store.ts';

const exported = z.object({
  ...lifecycleSchema.shape,
  installed: installationSchema.optional(),
  pins: pinsSchema.optional(),
});

/**
 * The part of an exported status that keeps a machine safe in a new database. A file may be old, so it puts no machine
 * in the pool and asks for no wipe: nothing is then erased or powered because of it.
 */
export function importedStatus(exportedStatus: unknown): StoredStatus {
  const { standing, claim, takenBy, wipe, ...rest } = parse(exported, exportedStatus, ['status']);
  return {
    ...rest,
    standing: standing === 'accepted' ? undefined : standing,
    takenBy: claim ? `claim ${claim.name}` : takenBy,
    wipe: abandonedWipe(wipe, 'it was unfinished when it was exported'),
  };
}
