import type { Survey } from './boot-check/survey.ts';
import type { Disks } from './disk/disks.ts';

/** The place where the agent runs. */
export interface Host {
  /** True only inside Ingot's boot image. Anywhere else the agent sees no real disk and restarts nothing. */
  inBootImage: boolean;
  disks: Disks;
  /** Absent for a plain process, whose disks are not on the machine that will boot them. */
  survey?(): Promise<Survey>;
  /** The server's boot address (`http://host:42180`) and this machine's credential; absent with no server. */
  server?: { bootUrl: string; token: string };
}
