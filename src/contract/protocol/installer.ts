/** Where a disk's mark lies: in the gap before the first partition, where no firmware and no tool takes it for a label. */
export const MARK_OFFSET = 768 * 1024;

/** What the server gives the agent for one attempt, besides the input. */
export interface InstallerBoot {
  /** They are added to the initrd. */
  files: { path: string; content: string; executable?: boolean }[];
  /** They come before the template's. */
  args: string[];
  /** One text for each disk, by which the installer finds it under whatever name its own kernel gives it. */
  marks: string[];
}

/** A line of an installer's log that starts with this says what it is doing now. */
export const STAGE_PREFIX = 'ingot: stage: ';
