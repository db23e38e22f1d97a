import { type ErrorCode, IngotError } from '../../contract/schema/errors.ts';

/** This replica cannot do the work now, as when its database is down. The request or the record is not at fault. */
export class TryAgainLater extends IngotError {
  constructor(message: string, options?: ErrorOptions, code: ErrorCode = 'unavailable') {
    super(code, message, [], options);
  }
}

export class MissingKey extends TryAgainLater {
  constructor(message: string) {
    super(message, undefined, 'failed');
  }
}

/** Whether the request itself is at fault. An error with a cause came from PostgreSQL, and has aborted the transaction. */
export const isRefusal = (error: unknown): error is IngotError =>
  error instanceof IngotError && !(error instanceof TryAgainLater) && !error.cause;

/** For `catch`: handles a refusal, and throws any other error again. */
export const onRefusal =
  <T>(handle: (error: IngotError) => T) =>
  (error: unknown): T => {
    if (!isRefusal(error)) throw error;
    return handle(error);
  };

/** For `catch`, when a row refers to a record that may be deleted at any moment. */
export function ignoreDeleted(error: unknown): undefined {
  if ((error as { code?: string }).code !== '23503') throw error;
}
