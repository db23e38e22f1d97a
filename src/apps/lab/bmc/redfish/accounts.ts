import { etagOf, preconditionFailure } from './etags.ts';
import { type Bmc, managerPath } from './profile.ts';
import {
  collection,
  DONE,
  link,
  type Request,
  type Response,
  ROOT,
  type Routes,
  redfishError,
  resource,
} from './protocol.ts';

export const ACCOUNT_SERVICE = `${ROOT}/AccountService`;
const ACCOUNTS = `${ACCOUNT_SERVICE}/Accounts`;
const MIN_PASSWORD_LENGTH = 8;

const ownAccount = ({ profile, login }: Bmc): string => `${ACCOUNTS}/${profile.accounts?.own ?? login.username}`;
const dellAttributes = ({ profile }: Bmc): string =>
  `${managerPath(profile)}/Oem/Dell/DellAttributes/${profile.manager?.id}`;

function setPassword(bmc: Bmc, password: unknown): Response {
  const isUnchanged = bmc.mustChangePassword && password === bmc.login.password;
  if (typeof password !== 'string' || password.length < MIN_PASSWORD_LENGTH || isUnchanged)
    return redfishError(400, 'PropertyValueFormatError', `${password} is not a valid Password`);
  bmc.login.password = password;
  bmc.mustChangePassword = false;
  return DONE;
}

/** An account that must change its password can do only that (DSP0266, "Password change required handling"). */
export function forcedChangeRefusal(bmc: Bmc, path: string): Response | undefined {
  if (!bmc.mustChangePassword) return undefined;
  if (bmc.profile.accounts?.forcedChange === 'dell')
    return path === dellAttributes(bmc)
      ? undefined
      : redfishError(401, 'IDRAC.2.9.SWC1908', 'The default password must be changed.');
  const own = ownAccount(bmc);
  return path === own ? undefined : redfishError(403, 'PasswordChangeRequired', 'Change the password first.', [own]);
}

export function accountRoutes(bmc: Bmc): Routes {
  const { profile, login } = bmc;
  if (!profile.accounts) return {};
  const own = ownAccount(bmc);
  const paths = profile.accounts.slots?.map((id) => `${ACCOUNTS}/${id}`) ?? [own];
  const etag = etagOf(profile, String(bmc.mustChangePassword));
  const account = { UserName: login.username, Enabled: true, PasswordChangeRequired: bmc.mustChangePassword };
  return {
    ...resource(ACCOUNT_SERVICE, { Accounts: link(ACCOUNTS) }),
    ...collection(ACCOUNTS, paths, profile.pageSize),
    ...Object.assign({}, ...paths.map((path) => resource(path, { UserName: '', Enabled: false }))),
    ...resource(own, account, etag),
    [`PATCH ${own}`]: (request: Request) =>
      preconditionFailure(profile, request, etag) ?? setPassword(bmc, request.body.Password),
    ...(profile.accounts.forcedChange === 'dell' && {
      [`PATCH ${dellAttributes(bmc)}`]: ({ body }: Request) =>
        setPassword(bmc, (body.Attributes as Record<string, unknown> | undefined)?.['Users.2.Password']),
    }),
  };
}
