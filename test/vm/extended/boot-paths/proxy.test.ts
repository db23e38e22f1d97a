import { expect, onTestFinished, test } from 'vitest';
import { Namespace } from '../../../features/netboot/support/namespace.ts';
import { useLab } from '../../support.ts';
import { machineIn, preinstall, signedImage } from './support.ts';

const lab = useLab();

test("in proxy mode, shim and GRUB find Ingot although the site's dnsmasq names itself as the next server", async () => {
  const router = await Namespace.create();
  onTestFinished(() => router.close());
  await lab().network.ip(`link add router master lab0 up type veth peer name eth0 netns ${router.pid}`);
  await router.ip('address add 192.0.2.254/24 broadcast + dev eth0', 'link set eth0 up');
  await lab().startServer('proxy', { secureBoot: true });
  const range = '--dhcp-range=192.0.2.200,192.0.2.220';
  router.start(['dnsmasq', '-d', '-C', '/dev/null', '-p0', '--no-ping', '--leasefile-ro', range]);

  const machine = await machineIn(lab(), { firmware: 'uefi', secureBoot: true });
  await lab().register(machine, { interfaces: [{ mac: machine.hardware.nics[0].mac }] });
  await preinstall(machine, await signedImage(lab(), 'x86_64'));
  machine.powerOn();
  await machine.waitForConsole('Ingot: going on to the disk', 120);
  expect(await machine.waitForConsole('SIGNED IMAGE BOOTED: ', 300)).toMatch(/secure boot enabled/i);
});
