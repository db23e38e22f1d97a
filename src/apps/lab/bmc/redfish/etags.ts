import type { Profile } from './profile.ts';
import { type Request, type Response, redfishError } from './protocol.ts';

export const etagOf = ({ etags }: Profile, state: string): string => `${etags === 'weak' ? 'W/' : ''}"${state}"`;

/** The refusal of a PATCH whose If-Match is missing or stale. */
export function preconditionFailure(profile: Profile, { headers }: Request, etag: string): Response | undefined {
  const given = headers['if-match'];
  if (!given) return profile.etags === 'required' ? redfishError(428, 'PreconditionRequired') : undefined;
  return given === '*' || given === etag ? undefined : redfishError(412, 'PreconditionFailed');
}
