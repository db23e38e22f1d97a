import { expect, it, onTestFinished } from 'vitest';
import { as } from '../features/netboot/support/host.ts';
import { Site } from '../features/netboot/support/site.ts';
import { terminal } from './cli.ts';

it('finds out why a machine never netbooted, one fault after the other', async () => {
  const site = await Site.withLan();
  onTestFinished(() => site.close());
  const { run: ingot, save } = terminal(site.server);
  const record = async (mac: string) =>
    ingot(`hardware push --file ${await save('node.csv', `Name,MAC\nnode-17,${mac}\n`)}`);
  const explanation = () => expect.poll(() => ingot('hardware explain node-17'));
  const host = await site.addHost();

  await record('52:54:00:00:cc:17');
  await ingot('workflow create -t hello -r node-17');
  await explanation().toMatch(
    /reached: none\nShould have followed: dhcp\nLikely causes:\n- It has not been switched on/,
  );

  await host.udhcpc(as.uefi);
  await explanation().toContain(`Likely causes:\n- Its record may have the wrong MAC: ${host.mac} asked to netboot`);

  await record(host.mac);
  const { siaddr, boot_file } = await host.udhcpc(as.uefi);
  await explanation().toMatch(
    /reached: dhcp\nShould have followed: boot-file\nLikely causes:\n- A firewall blocks TFTP/,
  );

  await host.tftp(siaddr, boot_file);
  await explanation().toMatch(
    /reached: boot-file\nShould have followed: script\nLikely causes:\n- Secure Boot refused/,
  );
});
