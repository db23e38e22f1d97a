import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Explanation } from '../../../src/contract/schema/explain.ts';
import { Namespace } from '../../features/netboot/support/namespace.ts';
import { useLab } from '../support.ts';
import { marker, markerImage } from './marker-image.ts';

// Under UEFI, OVMF's own PXE stack asks first, as a server's does. Under BIOS it is the iPXE in the NIC's ROM.
describe.each([
  { mode: 'proxy', firmwares: ['uefi', 'bios'] },
  { mode: 'external', firmwares: ['uefi'] },
] as const)('in $mode mode, beside dnsmasq on another host', ({ mode, firmwares }) => {
  const lab = useLab();
  let router: Namespace;
  let dnsmasq: ReturnType<Namespace['start']>;

  beforeAll(async () => {
    router = await Namespace.create();
    await lab().network.ip(`link add router master lab0 up type veth peer name eth0 netns ${router.pid}`);
    await router.ip('address add 192.0.2.254/24 broadcast + dev eth0', 'link set eth0 up');
    await lab().startServer(mode);
    const input = mode === 'external' ? await lab().ingot(['network', 'config', 'lab', '--for', 'dnsmasq']) : '';
    const range = '--dhcp-range=192.0.2.200,192.0.2.220';
    dnsmasq = router.start(['dnsmasq', '-d', '-C', '-', '-p0', '--no-ping', '--leasefile-ro', range], { input });

    const image = await lab().serve((await markerImage()).path);
    const actions = [
      { name: 'write', uses: 'write-image', with: { image } },
      { name: 'restart', uses: 'reboot' },
    ];
    await lab().apply('Template', 'marker', { tasks: [{ name: 'install', actions }] });
  });
  afterEach(() => lab().machines.at(-1)?.powerOff());
  afterAll(() => router?.close());

  test.each(firmwares)('a %s machine is installed and then boots its disk', async (firmware) => {
    const machine = await lab().addMachine({ firmware });
    const { mac } = machine.hardware.nics[0];
    await lab().register(machine, { interfaces: [{ mac }] });
    await lab().apply('Workflow', machine.name, { template: 'marker', hardware: machine.name });
    machine.powerOn();
    expect(await machine.waitForConsole('eth0: address ', 240)).toMatch(/^192\.0\.2\.2\d\d\/24 from 192\.0\.2\.254,/);
    await lab().ingot(['workflow', 'wait', machine.name, '--timeout', '5m']);
    await machine.waitForConsole(marker, 240);

    expect(dnsmasq.output).toMatch(new RegExp(`DHCPACK.* ${mac}`));
    expect(await lab().ingot(['network', 'leases', 'lab', '--no-headers'])).toBe('');
    const { summary, timeline }: Explanation = JSON.parse(
      await lab().ingot(['hardware', 'explain', mac, '-o', 'json']),
    );
    expect(summary).toContain('sent it on to its disk');
    expect([...new Set(timeline.map(({ stage }) => stage))]).toEqual([
      ...(mode === 'proxy' ? ['dhcp'] : []),
      ...(firmware === 'uefi' ? ['boot-file'] : []),
      ...['script', 'kernel', 'agent', 'action'],
    ]);
  });
});
