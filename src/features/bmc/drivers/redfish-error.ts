import { z } from 'zod';
import { BmcError, type BmcTarget } from '../driver.ts';
import { isTemporary, type Reply } from './http.ts';

// Message ids: Dell's, HPE's, and those of DMTF's registry.
const TEMPORARY =
  /SYS518|RAC0679|InvalidOperationForSystemState|DuringSystemPOST|NodeBusy|ResourceInUse|ResetInProgress/;
const NO_FREE_SESSION = /RAC0218|CreateLimitReachedForResource|SessionLimitExceeded/;
const NEEDS_NEW_PASSWORD = /(SWC1908|PasswordChangeRequired)$/;

const message = z.object({
  MessageId: z.string().nullish(),
  Message: z.string().nullish(),
  MessageArgs: z.array(z.unknown()).nullish().catch(undefined),
  RelatedProperties: z.array(z.unknown()).nullish().catch(undefined),
});
export type Message = z.output<typeof message>;
// iDRAC has been seen to send one item in place of a list.
export const messages = z.union([z.array(message), message.transform((one) => [one])]).catch([]);
const extendedInfo = z.object({ '@Message.ExtendedInfo': messages });
const answer = extendedInfo.extend({ error: extendedInfo.extend({ message: z.string().optional() }).optional() });

export function messagesOf(reply: Reply): Message[] {
  const body = answer.safeParse(reply.json).data;
  return [...(body?.error?.['@Message.ExtendedInfo'] ?? []), ...(body?.['@Message.ExtendedInfo'] ?? [])];
}

export const formatMessages = (list: Message[]): string =>
  list.map(({ MessageId, Message }) => [MessageId, Message].filter(Boolean).join(': ')).join('; ');

/** Whether an answer complains of a property. A PATCH that was applied in part does so with a 200. */
export function complainsOf(reply: Reply, property: string): boolean {
  return JSON.stringify(messagesOf(reply)).includes(property) || reply.text.includes(`"${property}@Message.`);
}

/** The message with which a BMC demands a new password. */
export const passwordDemand = (reply: Reply): Message | undefined =>
  messagesOf(reply).find(({ MessageId }) => NEEDS_NEW_PASSWORD.test(MessageId ?? ''));

/** Not every 401 is about the password. */
export const refusesLogin = (reply: Reply): boolean =>
  reply.status === 401 && !passwordDemand(reply) && !NO_FREE_SESSION.test(reply.text);

function describe(request: string, reply: Reply, { username, machine }: BmcTarget): string {
  if (passwordDemand(reply))
    return `it takes no command until ${username} has a new password. Run: ingot hardware change-bmc-password ${machine.name} --password-file FILE`;
  if (NO_FREE_SESSION.test(reply.text))
    return 'all its sessions are in use. End some in its web interface, or wait until they expire';
  const detail = formatMessages(messagesOf(reply)) || answer.safeParse(reply.json).data?.error?.message;
  return `${request} was answered with HTTP ${reply.status}${detail ? `: ${detail}` : ''}`;
}

export class RedfishError extends BmcError {
  constructor(
    request: string,
    readonly reply: Reply,
    target: BmcTarget,
  ) {
    const needsNewPassword = Boolean(passwordDemand(reply));
    const isBusy = isTemporary(reply) || TEMPORARY.test(reply.text) || NO_FREE_SESSION.test(reply.text);
    super(isBusy && !needsNewPassword ? 'busy' : 'refused', describe(request, reply, target), {
      needsOff: reply.text.includes('UnableToModifyDuringSystemPOST'),
      needsNewPassword,
    });
  }
}

/** Whether the BMC refused this very request, so that another form of it may work. */
export const isRefusal = (error: unknown): error is RedfishError =>
  error instanceof RedfishError && error.trouble === 'refused' && !error.details.needsNewPassword;
