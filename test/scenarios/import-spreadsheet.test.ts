import { expect, onTestFinished, test } from 'vitest';
import { TestServer } from '../support/server.ts';
import { rowsOf, terminal } from './cli.ts';

const HEADINGS = 'Hostname,Service Tag,NIC1 MAC,IP Address,Subnet Mask,Rack,iDRAC IP,iDRAC User,iDRAC Password';
const SPELLINGS = ['52:54:00:ab:00:', '52-54-00-AB-00-', '5254.00ab.00', '525400AB00'];
const numbers = Array.from({ length: 40 }, (_, index) => index + 10);

/** Machine 10 is in row 2. `slips` has the cells that differ, by machine. */
function sheet(slips = {}) {
  const rows = numbers.map((n) => {
    const machine = { name: `new-${n}`, tag: `TAG${n}`, mac: SPELLINGS[n % 4] + n, ip: `192.0.2.${n}` };
    const bmc = { bmc: `127.0.9.${n}`, user: 'root', password: `pw-${n}` };
    return Object.values({ ...machine, mask: '255.255.255.0', rack: 'r9', ...bmc, ...slips[n] }).join();
  });
  return `\ufeff${[HEADINGS, ...rows].join('\r\n')}\r\n`;
}

test("a vendor's sheet of 40 servers is previewed, refused whole, corrected, and imported once", async () => {
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  const ingot = terminal(server);
  await ingot.save('delivery.csv', sheet({ 25: { ip: '192.0.2.14' }, 31: { bmc: '' }, 44: { mac: '52:54:00:ab:00' } }));

  for (const flag of [' --dry-run', '']) {
    const { code, stderr } = await ingot.attempt(`hardware push --file delivery.csv${flag}`);
    expect(code).toBe(1);
    expect(stderr.match(/delivery\.csv:.*/g)).toEqual([
      'delivery.csv:17: IP Address: 192.0.2.14 is also in row 6',
      expect.stringContaining('delivery.csv:23: iDRAC IP: is empty'),
      expect.stringContaining('delivery.csv:36: NIC1 MAC: "52:54:00:ab:00" is not a MAC'),
    ]);
  }
  expect(rowsOf(await ingot.run('hardware list'))).toEqual([]);

  await ingot.save('delivery.csv', sheet());
  expect((await ingot.run('hardware push --file delivery.csv')).match(/ created$/gm)).toHaveLength(40);
  const imported = await ingot.json('hardware list');
  expect(imported.items.map(({ spec }) => spec.interfaces)).toEqual(
    numbers.map((n) => [{ mac: `52:54:00:ab:00:${n}`, address: `192.0.2.${n}/24` }]),
  );
  expect((await ingot.run('hardware push --file delivery.csv')).match(/ unchanged$/gm)).toHaveLength(40);
  expect(await ingot.json('hardware list')).toEqual(imported);
});
