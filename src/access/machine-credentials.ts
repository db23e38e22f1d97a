import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Queryable } from '../db/database.ts';
import { sharedSetting } from '../db/settings.ts';

/** Bearer tokens that each speak for one machine. They are signed, so any server copy checks them without a query. */
export class MachineCredentials {
  private constructor(private readonly key: Buffer) {}

  static async load(db: Queryable): Promise<MachineCredentials> {
    const key = await sharedSetting(db, 'machine-credential-key', async () => randomBytes(32).toString('base64'));
    return new MachineCredentials(Buffer.from(key, 'base64'));
  }

  /** Safe on a kernel command line. It is worthless once the Hardware record is deleted. */
  issue(hardwareId: string): string {
    return `${hardwareId}.${createHmac('sha256', this.key).update(hardwareId).digest('base64url')}`;
  }

  /** The id of the machine that an `Authorization` header speaks for. */
  verify(authorization: string | undefined): string | undefined {
    const token = bearerToken(authorization) ?? '';
    const [hardwareId = ''] = token.split('.');
    return sameSecret(token, this.issue(hardwareId)) ? hardwareId : undefined;
  }
}

export function bearerToken(authorization: string | undefined): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
}

export function sameSecret(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}
