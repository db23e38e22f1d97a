import type { VNode } from 'preact';
import type { Hardware } from '../../../../contract/schema/hardware.ts';
import type { NetworkInterface } from '../../../../contract/schema/interfaces.ts';
import { type DiskState, diskKey, diskStates, wipeWords } from '../../../../contract/schema/wipes.ts';
import { capitalize, formatSize, pairsText } from '../../ui/format.ts';
import { Card, Empty, Facts } from '../../ui/layout.tsx';
import { Table } from '../../ui/table.tsx';
import { Time } from '../../ui/time.tsx';

export function System({ machine: { spec, status } }: { machine: Hardware }): VNode {
  const { system, cpuModel, cpuCores, cpuThreads, memory } = status.inventory ?? {};
  return (
    <Card title="System">
      <Facts
        of={{
          Model: [system?.vendor, system?.product].join(' ').trim(),
          Serial: system?.serial && <code>{system.serial}</code>,
          Processor: cpuModel,
          CPUs: cpuThreads && `${cpuThreads} threads${cpuCores ? ` on ${cpuCores} cores` : ''}`,
          Memory: memory && formatSize(memory),
          Platform: [spec.arch, (spec.firmware ?? status.firmware)?.toUpperCase()].filter(Boolean).join(', '),
          'Host name': spec.hostname,
        }}
      />
    </Card>
  );
}

function Erased({ state: { result, method, verified, error, at } }: { state: DiskState }): VNode {
  if (result === 'failed') return <span class="wrong">Erase failed: {error}</span>;
  if (result === 'not-erased') return <span class="hint">Not erased{error && `: ${error}`}</span>;
  return (
    <span>
      {result === 'cleared' ? capitalize(wipeWords(true)) : `Erased (${method}${verified ? ', verified' : ''})`}
      {at && (
        <>
          , <Time at={at} />
        </>
      )}
    </span>
  );
}

export function Disks({ machine: { metadata, spec, status } }: { machine: Hardware }): VNode {
  const systemDisk = spec.disks?.[0] ? pairsText(spec.disks[0]) : 'the only fixed disk';
  const states = new Map(diskStates(status).map((state) => [diskKey(state as Required<DiskState>), state]));
  return (
    <Card title="Disks" aside={<span class="hint">System disk: {systemDisk}</span>} flush>
      <Table
        rows={status.inventory?.disks ?? []}
        empty={
          <Empty title="No disks reported" command={`ingot workflow create -t hello -r ${metadata.name}`}>
            The agent sends the inventory when it boots. The template hello does that, and changes nothing.
          </Empty>
        }
        columns={[
          { title: 'Device', cell: ({ device }) => <code>{device}</code> },
          { title: 'Size', class: 'end', cell: (disk) => formatSize(disk.size) },
          {
            title: 'Type',
            class: 'wide',
            cell: (disk) => (disk.removable ? 'Removable' : disk.rotational ? 'HDD' : 'SSD'),
          },
          { title: 'Model', class: 'wide', cell: ({ model }) => model },
          { title: 'Serial', cell: ({ serial }) => <code>{serial}</code> },
          { title: 'WWN', class: 'widest', cell: ({ wwn }) => <code>{wwn}</code> },
          {
            title: 'Data',
            class: 'wide wrap',
            cell: (disk) => {
              const state = states.get(diskKey(disk));
              return state && <Erased state={state} />;
            },
          },
        ]}
      />
    </Card>
  );
}

function identityOf({ mac, bond, vlan }: NetworkInterface): VNode | string | undefined {
  if (bond) return `Bond (${bond.mode}) of ${bond.members.join(', ')}`;
  return vlan ? `VLAN ${vlan.id} on ${vlan.link}` : <code>{mac}</code>;
}

/** The record's interfaces with what the agent reported for each, followed by the ports that are not in the record. */
export function Interfaces({ machine: { spec, status } }: { machine: Hardware }): VNode {
  const nics = status.inventory?.nics ?? [];
  const unlisted = nics.filter(({ mac }) => !spec.interfaces.some((each) => each.mac === mac));
  const rows = [...spec.interfaces, ...unlisted.map(({ mac }): NetworkInterface => ({ mac }))].map((each) => ({
    ...each,
    seen: nics.find(({ mac }) => mac === each.mac),
  }));
  return (
    <Card title="Interfaces" flush>
      <Table<(typeof rows)[number]>
        rows={rows}
        columns={[
          { title: 'Name', cell: ({ name, seen }) => name ?? seen?.name },
          { title: 'Port', cell: identityOf },
          {
            title: 'Addresses',
            class: 'wrap',
            cell: ({ address, addresses = [], seen }) => (
              <code>{[address ?? [], addresses].flat().join(', ') || seen?.addresses.join(', ')}</code>
            ),
          },
          {
            title: 'Link',
            class: 'wide',
            cell: ({ seen }) => (seen?.speed ? `${seen.speed / 1000} Gbit/s` : seen?.speed === 0 && 'Down'),
          },
          { title: 'Switch port', class: 'wide', cell: ({ seen }) => [seen?.switch, seen?.port].join(' ') },
        ]}
      />
    </Card>
  );
}
