import { isLeavingProject } from '../../contract/schema/project-use.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { lockHardware, patchStatus, type StoredStatus, storeRecoveryKey } from '../hardware/index.ts';
import type { HardwareUpdate, Run } from './state/run.ts';

function applyUpdate(status: StoredStatus, update: HardwareUpdate, run: Run): StoredStatus {
  const { installed, pins = [], erasures = [] } = status;
  switch (update.type) {
    case 'installed': {
      const earlier = installed?.workflowId === run.id ? installed.imageDigest : undefined;
      const { imageDigest = earlier } = update.installation;
      return { ...status, installed: { ...update.installation, imageDigest } };
    }
    case 'recovery-key':
      return status;
    case 'erased':
      return { ...status, installed: undefined };
    // A partly overwritten system still counts as installed, so the next workflow needs a confirmation too.
    case 'overwriting':
      return installed && installed.workflowId !== run.id
        ? { ...status, installed: { damagedBy: run.name, ...installed } }
        : status;
    case 'writing':
      return { ...status, erasures: status.erasures?.map((erasure) => ({ usedAt: run.time(), ...erasure })) };
    case 'untouched':
      return installed?.damagedBy === run.name
        ? { ...status, installed: { ...installed, damagedBy: undefined } }
        : status;
    case 'pins': {
      // Only device paths stay pinned. Other selectors are pinned for one workflow, so that a disk can be replaced.
      const fresh = update.pins.filter(
        ({ device }) => device.startsWith('/dev/') && !pins.some((pin) => pin.device === device),
      );
      return fresh.length > 0 ? { ...status, pins: [...pins, ...fresh] } : status;
    }
    case 'erasures': {
      // A project's program can report anything. Only the wipe that ends its use runs in an agent that Ingot trusts.
      if (status.projectUse && !(isLeavingProject(status) && status.wipe?.workflowId === run.id)) return status;
      const fresh = update.erasures.map((erasure) => ({
        ...erasure,
        error: erasure.error || undefined,
        at: run.time(),
        workflow: run.name,
      }));
      // The namespaces of an NVMe drive share its serial.
      const key = ({ serial, wwn, device }: (typeof erasures)[number]): string => serial + wwn || device;
      const kept = erasures.filter((old) => !fresh.some((each) => key(each) === key(old)));
      return { ...status, erasures: [...kept, ...fresh] };
    }
  }
}

/** Stores a run's updates in the Hardware records. */
export async function storeHardwareUpdates(tx: Transaction, run: Run): Promise<void> {
  for (const id of new Set(run.hardwareUpdates.map(({ hardwareId }) => hardwareId))) {
    const [row] = await lockHardware(tx, [id]);
    if (!row) continue;
    const own = run.hardwareUpdates.filter(({ hardwareId }) => hardwareId === id);
    for (const { attemptId, recoveryKey } of own.filter((update) => update.type === 'recovery-key'))
      await storeRecoveryKey(tx, row, { ...recoveryKey, attemptId, workflow: run.name });
    const { installed, pins, erasures } = own.reduce((status, update) => applyUpdate(status, update, run), row.status);
    await patchStatus(tx, id, { installed: installed ?? null, pins, erasures });
  }
}
