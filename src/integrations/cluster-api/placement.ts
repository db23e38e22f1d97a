// Which machines an IngotMachine may get. No I/O.

import { z } from 'zod';
import type { ClaimSpec } from '../../contract/schema/claim.ts';
import { refusal } from '../../contract/schema/errors.ts';
import { expandSelector, type Selector, selectorSchema } from '../../contract/schema/fleet.ts';
import type { PoolSurvey } from '../../contract/schema/pool.ts';
import { validate } from '../../contract/schema/validate.ts';
import {
  ANNOTATIONS,
  annotationOf,
  type FailureDomain,
  type IngotCluster,
  type IngotMachineSpec,
} from './resources.ts';
import { NotReady } from './subject.ts';

/** Long enough for a person to look at the machine, and for the slowest erase to end. */
const AVOID_MS = 24 * 3_600_000;
/** Cluster API refuses a longer list. */
const MAX_DOMAINS = 100;

export function selectorOf({ selector }: IngotMachineSpec): Selector | undefined {
  // A cluster template cannot leave a field out, so a blank text means any machine.
  if (typeof selector === 'string' && !selector.trim()) return undefined;
  const { value, problems } = validate(selectorSchema.optional(), selector, ['spec', 'selector']);
  if (problems) throw refusal('invalid', problems);
  return value;
}

function inDomain(selector: Selector | undefined, key: string | undefined, domain: string): Selector {
  const refuse = (why: string): never => {
    throw new NotReady('Refused', `its Machine is in the failure domain "${domain}", but ${why}`);
  };
  if (!key) return refuse('its IngotCluster has no spec.failureDomainLabel');
  const { labels = {}, match } = expandSelector(selector);
  if (typeof labels === 'string') {
    if (/[,=()]|^\s|\s$/.test(domain)) refuse('a selector in text cannot name that. Write spec.selector as a mapping');
    return { labels: `${labels},${key}=${domain}`, match };
  }
  if (Object.hasOwn(labels, key) && labels[key] !== domain) refuse(`spec.selector has ${key}=${labels[key]}`);
  return { labels: { ...labels, [key]: domain }, match };
}

/** By their ids, when the machines failed that the cluster still avoids. */
export function recentFailures(cluster: IngotCluster | undefined): Record<string, string> {
  const written = annotationOf(cluster, ANNOTATIONS.failed) || '{}';
  try {
    const all = Object.entries(z.record(z.uuid(), z.iso.datetime()).parse(JSON.parse(written)));
    return Object.fromEntries(all.filter(([, at]) => Date.parse(at) > Date.now() - AVOID_MS));
  } catch {
    throw new NotReady('Refused', `the IngotCluster's annotation ${ANNOTATIONS.failed} is damaged. Remove it`);
  }
}

export function placementOf(
  spec: IngotMachineSpec,
  cluster: IngotCluster | undefined,
  domain?: string,
): Pick<ClaimSpec, 'selector' | 'prefer' | 'placementGroup' | 'exclude'> {
  const selector = selectorOf(spec);
  const exclude = Object.keys(recentFailures(cluster));
  return {
    selector: domain ? inDomain(selector, cluster?.spec?.failureDomainLabel, domain) : selector,
    prefer: spec.prefer as ClaimSpec['prefer'],
    placementGroup: spec.placementGroup,
    exclude: exclude.length > 0 ? exclude : undefined,
  };
}

/**
 * A control plane puts its next machine in the emptiest domain that is offered to it, and waits there for ever. So it is
 * offered only those where it can get one, and those in `promised`. Offered none, it takes a machine anywhere.
 */
export function failureDomainsOf(all: PoolSurvey, forControlPlane: PoolSurvey, promised: string[]): FailureDomain[] {
  const open = forControlPlane.domains.flatMap(({ name, free, wiping }) => (name && free + wiping > 0 ? name : []));
  const offered = new Set([...promised, ...open]);
  const names = new Set([...offered, ...all.domains.flatMap(({ name }) => name || [])]);
  return [...names]
    .slice(0, MAX_DOMAINS)
    .sort()
    .map((name) => ({ name, controlPlane: offered.has(name) }));
}
