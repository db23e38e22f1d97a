import type { VNode } from 'preact';
import type { Lease, Network, NetworkStatus } from '../../../contract/schema/network.ts';
import { PoolUsage } from '../shared/address-pool.tsx';
import { pathOf } from '../state/api.ts';
import { useGet, useList } from '../state/hooks.ts';
import { changeView, useView } from '../state/route.ts';
import { Choice, Search } from '../ui/fields.tsx';
import { capitalize, humanize } from '../ui/format.ts';
import { Await, Card, Empty, Facts, Page, RecordLink } from '../ui/layout.tsx';
import { Notice } from '../ui/problems.tsx';
import { columnFor } from '../ui/records.tsx';
import { Badge } from '../ui/status.tsx';
import { LoadedTable } from '../ui/table.tsx';
import { Time } from '../ui/time.tsx';

// Leases change without a notification, so they are polled.
const REFRESH = { kinds: ['Network'], everyMs: 5000 };

function Served({ status }: { status: NetworkStatus }): VNode {
  return <Badge state={status.served ? 'served' : 'not-served'} />;
}

const reachedBy = ({ spec }: Network): string =>
  spec.interface ?? (spec.relays ? `Relay ${spec.relays.join(', ')}` : 'Routing');

export function NetworksPage(): VNode {
  return (
    <Page title="Networks" lead="The subnets on which machines netboot.">
      <div class="card">
        <LoadedTable<Network>
          loaded={useList('/networks', REFRESH)}
          empty={
            <Empty title="No networks yet" command="ingot init">
              Machines cannot netboot without one. On the server's host, this command finds its interfaces and asks who
              runs DHCP:
            </Empty>
          }
          columns={[
            columnFor.name('networks'),
            { title: 'State', cell: ({ status }) => <Served status={status} /> },
            { title: 'Subnet', cell: ({ spec }) => <code>{spec.cidr}</code> },
            { title: 'Reached by', class: 'wide', cell: reachedBy },
            { title: 'DHCP', class: 'wide', cell: ({ spec }) => humanize(spec.dhcp.mode) },
            {
              title: 'Addresses in use',
              class: 'wide',
              cell: ({ status }) => status.pool && <PoolUsage pool={status.pool} />,
            },
          ]}
        />
      </div>
    </Page>
  );
}

function Leases({ id }: { id: string }): VNode {
  const { q = '' } = useView();
  const { data, error } = useList<Lease>(pathOf('networks', id, 'leases'), REFRESH);
  const isWanted = ({ address, mac, hardware }: Lease): boolean =>
    [address, mac, hardware].join(' ').toLowerCase().includes(q.trim().toLowerCase());
  return (
    <Card title="Leases" aside={<Search label="Search leases" value={q} set={(q) => changeView({ q })} />} flush>
      <LoadedTable
        loaded={{ data: data?.filter(isWanted), error }}
        empty={
          <Empty title={q ? 'No lease matches' : 'No leases'}>A machine that asks for an address here gets one.</Empty>
        }
        columns={[
          { title: 'Address', cell: ({ address }) => <code>{address}</code> },
          { title: 'Machine', cell: ({ hardware }) => hardware && <RecordLink page="machines" name={hardware} /> },
          {
            title: 'State',
            cell: ({ state, reason }) => (
              <>
                <Badge state={state} />
                {reason && <p class="hint">{reason}</p>}
              </>
            ),
          },
          { title: 'MAC', class: 'wide', cell: ({ mac }) => <code>{mac}</code> },
          {
            title: 'From',
            class: 'wide',
            cell: ({ reserved, inherited }) => (reserved ? 'Its record' : inherited ? 'Before Ingot' : 'The pool'),
          },
          { title: 'Ends', class: 'wide', cell: ({ expiresAt }) => <Time at={expiresAt} /> },
        ]}
      />
    </Card>
  );
}

function SiteSettings({ id }: { id: string }): VNode {
  const { server = 'dnsmasq' } = useView();
  const settings = useGet<Record<string, string>>(pathOf('networks', id, 'config'), { kinds: ['Network'] });
  const choice = settings.data && (
    <Choice
      label="DHCP server"
      value={server}
      set={(server) => changeView({ server })}
      options={Object.keys(settings.data)}
    />
  );
  return (
    <Card title="Settings for the site's DHCP server" aside={choice}>
      <Await loaded={settings}>{(texts) => <pre class="block">{texts[server]}</pre>}</Await>
    </Card>
  );
}

function Details({ network }: { network: Network }): VNode {
  const { metadata, spec, status } = network;
  return (
    <>
      {status.reason && <Notice tone="bad">{capitalize(status.reason)}</Notice>}
      <Facts
        strip
        of={{
          Subnet: <code>{spec.cidr}</code>,
          'Reached by': reachedBy(network),
          DHCP: humanize(spec.dhcp.mode),
          Range: spec.dhcp.range && <code>{spec.dhcp.range.replace(',', ' – ')}</code>,
          'Addresses in use': status.pool && <PoolUsage pool={status.pool} />,
          Gateway: spec.gateway && <code>{spec.gateway}</code>,
          VLAN: spec.vlan,
          Discovery: spec.discovery?.enabled ? 'On' : 'Off',
          'Served by': status.servers.flatMap(({ host, problem }) => (problem ? [] : host)).join(', '),
        }}
      />
      {spec.dhcp.mode === 'managed' && <Leases id={metadata.id} />}
      {spec.dhcp.mode === 'external' && <SiteSettings id={metadata.id} />}
      {spec.dhcp.mode === 'proxy' && <p class="hint">The site's DHCP server keeps the leases of this network.</p>}
    </>
  );
}

export function NetworkPage({ name }: { name: string }): VNode {
  const loaded = useGet<Network>(pathOf('networks', name), REFRESH);
  return (
    <Page title={name} parent={['Networks', 'networks']} badges={loaded.data && <Served status={loaded.data.status} />}>
      <Await loaded={loaded}>{(network) => <Details network={network} />}</Await>
    </Page>
  );
}
