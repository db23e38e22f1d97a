import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { booted, cloudKernelImage } from './cloud-kernel-image.ts';
import { labWithExamples, runActions } from './examples.ts';

const install = (image: string) => [{ uses: 'write-image', with: { image } }, { uses: 'reboot' }];

test("Debian's cloud kernel is refused on a machine with a RAID controller and an Intel NIC, and installs on virtio", async () => {
  const { path } = await cloudKernelImage();
  const lab = await labWithExamples();
  await lab.ingot(['image', 'add', 'cloud', path]);
  const server = await lab.addMachine({ nics: ['e1000e'], disks: [{ bus: 'megasas', sizeGiB: 1 }] });
  await lab.register(server);
  const refusal =
    /-cloud-amd64, would not come up.*sda: PCI device \S+ \(1000:0060\) needs the driver megaraid_sas.*\(8086:10d3\) needs the driver e1000e.*ingot image build debian-13/;

  await expect(runActions(lab, server, 'library', [{ uses: 'wipe' }, ...install('cloud')])).rejects.toThrow(refusal);
  expect(statSync(server.hardware.disks[0].path).blocks).toBe(0);
  await expect(runActions(lab, server, 'url', install(await lab.serve(path)))).rejects.toThrow(refusal);
  expect(await runActions(lab, server, 'after', [{ uses: 'run', with: { script: 'echo still here' } }])).toContain(
    'still here',
  );
  expect(server.console.match(/ingot-agent: version/g)).toHaveLength(1);
  await server.powerOff();

  const guest = await lab.addMachine({ disks: [{ sizeGiB: 1 }] });
  await lab.register(guest);
  expect(await runActions(lab, guest, 'virtio', install('cloud'))).toContain('Checked: cloud has what this machine');
  expect(await guest.waitForConsole(booted)).toBe(' os-release eth0');
});
