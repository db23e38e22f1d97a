import type { ImageStatus } from '../../contract/schema/image.ts';
import type { DecodeContext } from '../../imaging/decode.ts';
import type { Transaction } from '../../platform/db/database.ts';

export type LiveStatus = Pick<ImageStatus, 'message' | 'progress'>;

/** A fetch in the background that this replica has taken on. It is free again once its content is deleted. */
export interface Import {
  contentId: string;
  /** Fills the content, and stores the success. */
  run(context: DecodeContext): Promise<void>;
  /** Returns false once the import is no longer wanted. */
  report(tx: Transaction, live: LiveStatus): Promise<boolean>;
  fail(tx: Transaction, error: unknown): Promise<void>;
}
