import type { VNode } from 'preact';
import type { Claim } from '../../../../contract/schema/claim.ts';
import type { Network } from '../../../../contract/schema/network.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { Rollout } from '../../../../contract/schema/rollout.ts';
import { useList } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { capital, count, some } from '../../ui/format.ts';
import { Card, Empty } from '../../ui/layout.tsx';
import { isBroken } from './filters.ts';

const MAX_MACHINES = 4;

interface Concern {
  tone: 'bad' | 'notice';
  subject: string;
  detail: string;
  link: string;
}

function ofMachines(machines: MachineSummary[]): Concern[] {
  const broken = machines.filter(isBroken);
  const concerns = broken.slice(0, MAX_MACHINES).map(
    ({ name, phase, work }): Concern => ({
      tone: 'bad',
      subject: `${name} ${phase === 'quarantined' ? 'is quarantined' : work?.state === 'timeout' ? 'timed out' : 'failed'}`,
      detail: work?.message ?? 'its wipe failed',
      link: href(work ? ['workflows', work.name] : ['machines', name]),
    }),
  );
  if (broken.length > MAX_MACHINES) {
    const subject = `${count(broken.length, 'machine')} in all are failed or quarantined`;
    concerns.push({ tone: 'bad', subject, detail: 'show them in the table', link: href([], { only: 'broken' }) });
  }
  const held = machines.filter((machine) => machine.held).length;
  if (held > 0) {
    const subject = `${count(held, 'machine')} held since a restore`;
    const detail = 'check their records, and resume them';
    concerns.unshift({ tone: 'bad', subject, detail, link: href([], { only: 'held' }) });
  }
  const troubled = machines.filter(({ bmcTrouble }) => bmcTrouble).map(({ name }) => name);
  if (troubled.length > 0) {
    const subject = `${count(troubled.length, 'BMC')} in trouble`;
    concerns.push({ tone: 'bad', subject, detail: `on ${some(troubled)}`, link: href([], { only: 'bmc-trouble' }) });
  }
  const unmoved = machines
    .filter(({ powerFailure, bmcTrouble }) => powerFailure && !bmcTrouble)
    .map(({ name }) => name);
  if (unmoved.length > 0) {
    const subject = `${count(unmoved.length, 'power request')} failed`;
    concerns.push({ tone: 'bad', subject, detail: `on ${some(unmoved)}`, link: href([], { only: 'power-failed' }) });
  }
  const waiting = machines.filter(({ work }) => work?.awaitsConfirmation).map(({ name }) => name);
  if (waiting.length > 0) {
    const subject = `Work on ${count(waiting.length, 'machine')} needs confirmation`;
    const detail = `to cut the power of ${some(waiting)}`;
    concerns.push({ tone: 'notice', subject, detail, link: href([], { only: 'unconfirmed' }) });
  }
  const found = machines.filter(({ phase }) => phase === 'discovered').length;
  if (found > 0) {
    const subject = `${count(found, 'machine')} discovered`;
    concerns.push({ tone: 'notice', subject, detail: 'accept, adopt or reject', link: href(['discovered']) });
  }
  return concerns;
}

function ofNetwork({ metadata: { name }, status: { served, reason = '', pool } }: Network): Concern[] {
  const link = href(['networks', name]);
  if (!served) return [{ tone: 'bad', subject: `The network ${name} is not served`, detail: reason, link }];
  if (!pool || pool.free > pool.size / 10) return [];
  const detail = `${pool.free} of ${pool.size} are free`;
  return [{ tone: 'notice', subject: `The network ${name} is short of addresses`, detail, link }];
}

function ofRollout({ metadata: { name }, status: { state, message } }: Rollout): Concern[] {
  const link = href(['rollouts', name]);
  return state === 'stopped'
    ? [{ tone: 'bad', subject: `The rollout ${name} has stopped`, detail: message, link }]
    : [];
}

function ofClaim({ metadata: { name }, status: { state, message } }: Claim): Concern[] {
  const link = href(['claims', name]);
  return state === 'pending' ? [{ tone: 'notice', subject: `The claim ${name} waits`, detail: message, link }] : [];
}

export function Attention({ machines }: { machines: MachineSummary[] }): VNode {
  const { data: networks = [] } = useList<Network>('/networks', { kinds: ['Network'], everyMs: 15_000 });
  const { data: rollouts = [] } = useList<Rollout>('/rollouts', { kinds: ['Rollout'] }, { state: 'stopped' });
  const { data: claims = [] } = useList<Claim>('/claims', { kinds: ['Claim'] }, { state: 'pending' });
  const concerns = [
    ...networks.flatMap(ofNetwork),
    ...rollouts.flatMap(ofRollout),
    ...ofMachines(machines),
    ...claims.flatMap(ofClaim),
  ];
  return (
    <Card title="Needs attention" flush>
      {concerns.length === 0 ? (
        <Empty title="Nothing does">Failed workflows, quarantined machines and new arrivals show here.</Empty>
      ) : (
        <ul class="concerns">
          {concerns.map(({ tone, subject, detail, link }) => (
            <li key={link}>
              <a href={link}>
                <strong class={`dot ${tone}`}>{subject}</strong> <span title={detail}>{capital(detail)}</span>
              </a>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
