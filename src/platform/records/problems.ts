import { type ErrorCode, IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import { type Origin, place } from './files/origin.ts';

/** Collects the problems of a request, so that all are reported at once. */
export class ProblemCollector {
  readonly problems: Problem[] = [];
  readonly warnings: Problem[] = [];
  private readonly codes = new Set<ErrorCode>();

  refuse(code: ErrorCode, problems: Problem[], origin: Origin): void {
    this.codes.add(code);
    this.problems.push(...problems.map((problem) => place(problem, origin)));
  }

  warn(problem: Problem, origin: Origin): void {
    this.warnings.push(place(problem, origin));
  }

  /** Runs `work`, and adds the problems that it throws. Returns whether it threw none. */
  async collect(origin: Origin, work: () => Promise<void>): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      // An error with a cause came from PostgreSQL, and has ended the transaction.
      if (!(error instanceof IngotError) || error.cause) throw error;
      this.refuse(error.code, error.problems.length > 0 ? error.problems : [{ message: error.message }], origin);
      return false;
    }
  }

  /** `others` is what a dry run reports about the valid documents. */
  throwIfAny(others = ''): void {
    const [first] = this.codes;
    if (!first) return;
    // A client asks for a confirmation only when nothing else is wrong.
    const code = this.codes.has('invalid') ? 'invalid' : this.codes.has('conflict') ? 'conflict' : first;
    const error = refusal(
      code,
      this.problems.toSorted((a, b) => (a.file ?? '').localeCompare(b.file ?? '') || (a.line ?? 0) - (b.line ?? 0)),
    );
    if (this.problems.length > 1) error.message += '; nothing was stored';
    if (others) error.message = `${this.problems.length > 1 ? error.message : '1 problem'}. ${others}`;
    throw error;
  }
}
