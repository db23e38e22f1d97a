/** A mistake in a template. The executor adds the line. */
export class TemplateError extends Error {
  constructor(
    message: string,
    public line?: number,
    public hint?: string,
  ) {
    super(message);
  }
}

// Work is counted in steps, so that the result does not depend on the server's load. Only regex searches are timed.
const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 16;
export const MAX_DEPTH = 100;

// Rendering is synchronous, so all renderings can share one counter.
let stepsLeft = Number.POSITIVE_INFINITY;

/** Steps count only inside `work`, so preparing the data for a rendering is free. */
export function withBudget(work: () => void): void {
  stepsLeft = MAX_STEPS;
  try {
    work();
  } finally {
    stepsLeft = Number.POSITIVE_INFINITY;
  }
}

/** Call this before doing the work, so that nothing large is ever built. */
export function spend(steps: number): void {
  stepsLeft -= Math.max(0, steps);
  if (stepsLeft < 0)
    throw new TemplateError('the template does too much work', undefined, 'Look for a runaway loop or text');
}

export function spendText(characters: number): void {
  spend(characters / CHARACTERS_PER_STEP);
}

/** Goes one level deeper into a value. The depth is limited because `set` can put a dictionary inside itself. */
export function descend(depth: number): number {
  spend(1);
  if (depth >= MAX_DEPTH) throw new TemplateError('a value is nested too deeply, or holds itself');
  return depth + 1;
}
