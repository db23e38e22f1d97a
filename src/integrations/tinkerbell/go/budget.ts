/** A fault of the template. The executor adds the line. */
export class TemplateError extends Error {
  constructor(
    message: string,
    public line?: number,
    readonly hint?: string,
  ) {
    super(message);
  }
}

// Work is counted, so that a template's fate does not depend on the server's load. Only a regex's search is timed.
const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 16;
export const MAX_DEPTH = 100;

// A rendering never yields, so one counter serves them all.
let left = Number.POSITIVE_INFINITY;

/** Only what `work` does is counted, so that making one rendering's data takes nothing from another. */
export function withBudget(work: () => void): void {
  left = MAX_STEPS;
  try {
    work();
  } finally {
    left = Number.POSITIVE_INFINITY;
  }
}

/** Called before the work, so that nothing large is ever built. */
export function spend(steps: number): void {
  left -= Math.max(0, steps);
  if (left < 0)
    throw new TemplateError('the template does too much work', undefined, 'Look for a runaway loop or text');
}

export function spendText(characters: number): void {
  spend(characters / CHARACTERS_PER_STEP);
}

/** One step into a value. `set` can make a dictionary hold itself. */
export function descend(depth: number): number {
  spend(1);
  if (depth >= MAX_DEPTH) throw new TemplateError('a value is nested too deeply, or holds itself');
  return depth + 1;
}
