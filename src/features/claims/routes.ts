import { confirmation, departure } from '../../contract/schema/fleet.ts';
import { poolQuestion, poolSurvey } from '../../contract/schema/pool.ts';
import type { Api } from '../../platform/http/api.ts';
import { routes } from '../../platform/http/route.ts';
import { verbRoutes } from '../../platform/records/verb-route.ts';
import { surveyPool } from '../hardware/index.ts';
import type { Planning } from '../workflows/index.ts';
import { renewClaim, unlessExpired } from './expiry.ts';
import { claimKind } from './kind.ts';
import { confirmClaim, pauseClaim, removeMembers, replaceMembers, resumeClaim, retryClaim } from './verbs.ts';

export function claimRoutes(api: Api, planning: Planning): void {
  const route = verbRoutes(api, claimKind(planning), planning);
  const verb: typeof route = (name, summary, run, body) => route(name, summary, unlessExpired(run), body);
  verb('remove', 'Shrink a claim by these members, and erase them', removeMembers, departure);
  verb('replace', 'Erase these members, and take others in their places', replaceMembers, departure);
  verb('retry', 'Give the failed members new workflows', retryClaim);
  verb('confirm', 'Let it cut the power of the members that wait for that', confirmClaim, confirmation);
  verb('pause', 'Take no machine and start nothing', pauseClaim);
  verb('resume', 'Go on after a pause or an import', resumeClaim);
  verb('renew', 'Start its lifetime again from now', renewClaim);
  routes(api, 'claims')(
    'POST /pool/survey',
    'Count the machines that a claim could get, by the value of a label, and store nothing',
    { body: poolQuestion, response: poolSurvey, inProjects: true, audited: false },
    ({ db, body }) => surveyPool(db, body),
  );
}
