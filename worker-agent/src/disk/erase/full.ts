import type { FullMethod } from '../../../../src/contract/protocol/erasure.ts';
import type { ActionContext } from '../../context.ts';
import { runProgram } from '../../system/program.ts';
import type { LocalDisk } from '../disks.ts';
import { clearEnds, syncFile } from '../raw.ts';
import type { Drive, DriveErase } from './drive.ts';
import { Markers } from './markers.ts';
import { clearDisk } from './quick.ts';
import { findDriveErases } from './secure.ts';
import { zeroDisk } from './zero.ts';

interface AllowedMethods {
  driveErase: boolean;
  overwrite: boolean;
}

type Done = Pick<DriveErase, 'method' | 'reachesAllNamespaces'>;

/** Erases and verifies, one after another, the devices of one drive: its NVMe namespaces, or the paths to it. */
export class FullErase {
  private readonly markers = new Markers();
  /** Devices that the erase of an earlier one should have reached too. */
  private readonly reached = new Map<LocalDisk, FullMethod>();

  constructor(
    private readonly disks: LocalDisk[],
    private readonly allowed: AllowedMethods,
    private readonly context: ActionContext,
    private readonly findErases = findDriveErases,
  ) {}

  /** Returns the method that erased the disk, once reads have confirmed the erase. */
  async erase(disk: LocalDisk, progress: Drive['progress']): Promise<FullMethod> {
    const later = this.disks.slice(this.disks.indexOf(disk) + 1);
    let method = this.reached.get(disk);
    // Some cheap drives share one WWN, so a device that should have been erased already is checked.
    if (!method || (await this.findRemains(disk, method)) !== undefined) {
      const marked: LocalDisk[] = [];
      const done = await this.eraseByBestMethod(disk, progress, async () => {
        // A device that cannot be marked is erased separately later, and reports its error then.
        for (const other of later)
          await this.markers.write(other).then(
            () => marked.push(other),
            () => this.reached.delete(other),
          );
      });
      method = done.method;
      for (const other of marked)
        if (done.reachesAllNamespaces || (other.wwn && other.wwn === disk.wwn)) this.reached.set(other, method);
    }
    // A drive's own erase may leave random bytes, which could look like a signature.
    if (method !== 'zero') await clearEnds({ ...disk, offset: 0 });
    return method;
  }

  private findRemains(disk: LocalDisk, method: FullMethod): Promise<number | undefined> {
    return this.markers.findRemains(disk, method === 'zero' ? 'zeros' : 'anything else');
  }

  private async eraseByBestMethod(
    disk: LocalDisk,
    progress: Drive['progress'],
    markOthers: () => Promise<void>,
  ): Promise<Done> {
    const { context, allowed, markers } = this;
    const { signal } = context;
    const log = (line: string): void => context.log(`${disk.device}: ${line}`);
    const problems: string[] = [];
    const note = (problem: string): void => {
      signal.throwIfAborted();
      problems.push(problem);
      log(problem);
    };
    const refusal = (): Error => new Error(`${problems.join('; ')}. Set fallback: zero to overwrite it instead`);

    let erases: DriveErase[] = [];
    try {
      const drive = { path: disk.path, run: runProgram, signal, log, progress };
      if (allowed.driveErase) erases = await this.findErases(disk, this.disks.length, drive);
    } catch (error) {
      note(`no secure erase: ${(error as Error).message}`);
    }
    if (erases.length === 0 && !allowed.overwrite) throw refusal();

    context.willWrite();
    // Signatures go first, so that an interrupted erase leaves nothing that boots or assembles as an array.
    await clearDisk(disk, context);
    await markOthers();
    for (const erase of erases) {
      signal.throwIfAborted();
      log(`starting ${erase.method}`);
      try {
        await markers.write(disk);
        await erase.start();
        const remains = await this.findRemains(disk, erase.method);
        if (remains === undefined) return erase;
        note(`the drive reported its ${erase.method} as done, but data is still there at byte ${remains}`);
      } catch (error) {
        note(`${erase.method} failed: ${(error as Error).message}`);
      }
    }
    if (!allowed.overwrite) throw refusal();

    log('overwriting it with zeros');
    for (const how of ['fastest', 'writes'] as const) {
      await markers.write(disk);
      await zeroDisk(disk, how, signal, progress);
      await syncFile(disk.path);
      const remains = await this.findRemains(disk, 'zero');
      if (remains === undefined) return { method: 'zero' };
      note(`data is still there at byte ${remains} after an overwrite`);
    }
    throw new Error(problems.at(-1));
  }
}
