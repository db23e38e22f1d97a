// Which addresses the server may read for a job. A URL in a template is meant for a machine, where loopback and
// link-local addresses lead to other things than they do here, such as a cloud's metadata service.

import { lookup } from 'node:dns';
import { lookup as resolve } from 'node:dns/promises';
import { isIP, type LookupFunction } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import ipaddr from 'ipaddr.js';
import { isLoopbackUrl } from '../../contract/protocol/image.ts';
import { PermanentError } from '../../imaging/http/download.ts';

/** Where AWS and Alibaba Cloud serve metadata outside the link-local ranges. */
const METADATA = ['fd00:ec2::254', '100.100.100.200'];

/** Why the server must not read this IP address for a machine. `sharesLoopback`: the agents run on this host. */
export function outOfReach(address: string, sharesLoopback: boolean): string | undefined {
  const parsed = ipaddr.process(address.replace(/%.*/, ''));
  const range = parsed.range();
  if (range === 'linkLocal' || METADATA.includes(parsed.toString())) return `${address} is local to the server's link`;
  const isOwn = range === 'loopback' || range === 'unspecified';
  return isOwn && !sharesLoopback ? `${address} is the server's own address` : undefined;
}

export interface Guard {
  checkUrl(url: URL): Promise<void>;
  lookup: LookupFunction;
}

/** Options for a download that refuses each address for which `reasonAgainst` has a reason. */
export function guard(reasonAgainst: (address: string) => string | undefined): Guard {
  const refusal = (addresses: string[]): Error | undefined => {
    const reason = addresses.map(reasonAgainst).find(Boolean);
    return reason ? new PermanentError(reason) : undefined;
  };
  async function addressesOf(url: URL): Promise<string[]> {
    const host = urlToHttpOptions(url).hostname ?? '';
    if (isIP(host)) return [host];
    if (isLoopbackUrl(url)) return ['127.0.0.1'];
    // A proxy may know a name that this host does not.
    return (await resolve(host, { all: true }).catch(() => [])).map(({ address }) => address);
  }
  return {
    async checkUrl(url) {
      const error = refusal(await addressesOf(url));
      if (error) throw error;
    },
    // A name may lead elsewhere by the time of the connection.
    lookup: (host, options, done) =>
      lookup(host, options, (error, found, family) => {
        const addresses = error ? [] : typeof found === 'string' ? [found] : found.map(({ address }) => address);
        done(error ?? refusal(addresses) ?? null, found, family);
      }),
  };
}
