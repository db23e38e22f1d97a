import type { VNode } from 'preact';
import type { Lease, Network, NetworkStatus } from '../../../contract/schema/network.ts';
import { pathOf } from '../state/api.ts';
import { useGet, useList } from '../state/hooks.ts';
import { changeView, href, useView } from '../state/route.ts';
import { Choice, Search } from '../ui/fields.tsx';
import { capital, title } from '../ui/format.ts';
import { Await, Card, Empty, Facts, Page, RecordLink } from '../ui/layout.tsx';
import { Notice } from '../ui/problems.tsx';
import { Badge, Meter, Time } from '../ui/status.tsx';
import { PagedTable } from '../ui/table.tsx';

// Leases come and go with no notice of a change.
const FRESH = { kinds: ['Network'], everyMs: 5000 };

function Served({ status }: { status: NetworkStatus }): VNode {
  return <Badge state={status.served ? 'served' : 'not-served'} />;
}

function Pool({ pool: { size, used, free } }: { pool: NonNullable<NetworkStatus['pool']> }): VNode {
  return (
    <span class="activity">
      <Meter part={used / Math.max(size, 1)} tone={free > size / 10 ? 'settled' : 'bad'} label="Addresses in use" />
      {used} of {size}
    </span>
  );
}

const attachmentOf = ({ spec }: Network): string =>
  spec.interface ?? (spec.relays ? `Relay ${spec.relays.join(', ')}` : 'Routing');

export function NetworksPage(): VNode {
  return (
    <Page title="Networks" lead="The subnets on which machines netboot.">
      <div class="card">
        <Await loaded={useList<Network>('/networks', FRESH)}>
          {(rows) => (
            <PagedTable
              rows={rows}
              empty={
                <Empty title="No networks yet" command="ingot init">
                  Machines cannot netboot without one. On the server's host, this command finds its interfaces and asks
                  who runs DHCP:
                </Empty>
              }
              columns={[
                { title: 'Name', cell: ({ metadata }) => <RecordLink page="networks" name={metadata.name} /> },
                { title: 'State', cell: ({ status }) => <Served status={status} /> },
                { title: 'Subnet', cell: ({ spec }) => <code>{spec.cidr}</code> },
                { title: 'Reached by', class: 'wide', cell: attachmentOf },
                { title: 'DHCP', class: 'wide', cell: ({ spec }) => title(spec.dhcp.mode) },
                {
                  title: 'Addresses in use',
                  class: 'wide',
                  cell: ({ status }) => status.pool && <Pool pool={status.pool} />,
                },
              ]}
            />
          )}
        </Await>
      </div>
    </Page>
  );
}

function Leases({ id }: { id: string }): VNode {
  const { q = '' } = useView();
  const leases = useList<Lease>(pathOf('networks', id, 'leases'), FRESH);
  const isWanted = ({ address, mac, hardware }: Lease): boolean =>
    [address, mac, hardware].join(' ').toLowerCase().includes(q.trim().toLowerCase());
  return (
    <Card title="Leases" aside={<Search label="Search leases" value={q} set={(q) => changeView({ q })} />} flush>
      <Await loaded={leases}>
        {(all) => (
          <PagedTable
            rows={all.filter(isWanted)}
            empty={
              <Empty title={q ? 'No lease matches' : 'No leases'}>
                A machine that asks for an address here gets one.
              </Empty>
            }
            columns={[
              { title: 'Address', cell: ({ address }) => <code>{address}</code> },
              { title: 'Machine', cell: ({ hardware }) => hardware && <RecordLink page="machines" name={hardware} /> },
              { title: 'State', cell: ({ state }) => <Badge state={state} /> },
              { title: 'MAC', class: 'wide', cell: ({ mac }) => <code>{mac}</code> },
              { title: 'From', class: 'wide', cell: ({ reserved }) => (reserved ? 'Its record' : 'The pool') },
              { title: 'Ends', class: 'wide', cell: ({ expiresAt }) => <Time at={expiresAt} /> },
            ]}
          />
        )}
      </Await>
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
      {status.reason && <Notice tone="bad">{capital(status.reason)}</Notice>}
      <div class="card strip">
        <Facts
          of={{
            Subnet: <code>{spec.cidr}</code>,
            'Reached by': attachmentOf(network),
            DHCP: title(spec.dhcp.mode),
            Range: spec.dhcp.range && <code>{spec.dhcp.range.replace(',', ' – ')}</code>,
            'Addresses in use': status.pool && <Pool pool={status.pool} />,
            Gateway: spec.gateway && <code>{spec.gateway}</code>,
            VLAN: spec.vlan,
            Discovery: spec.discovery?.enabled ? 'On' : 'Off',
            'Served by': status.servers.flatMap(({ host, problem }) => (problem ? [] : host)).join(', '),
          }}
        />
      </div>
      {spec.dhcp.mode === 'managed' && <Leases id={metadata.id} />}
      {spec.dhcp.mode === 'external' && <SiteSettings id={metadata.id} />}
      {spec.dhcp.mode === 'proxy' && <p class="hint">The site's DHCP server keeps the leases of this network.</p>}
    </>
  );
}

export function NetworkPage({ name }: { name: string }): VNode {
  const loaded = useGet<Network>(pathOf('networks', name), FRESH);
  return (
    <Page
      title={name}
      parent={['Networks', href(['networks'])]}
      badges={loaded.data && <Served status={loaded.data.status} />}
    >
      <Await loaded={loaded}>{(network) => <Details network={network} />}</Await>
    </Page>
  );
}
