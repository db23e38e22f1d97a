import { expect, it } from 'vitest';
import { commandLineFor, networkFile, type OwnBoot } from '../../worker-agent/src/installer-boot.ts';

const link = {
  mac: '52:54:00:00:01:00',
  family: 'IPv4',
  address: '192.0.2.9',
  netmask: '255.255.255.0',
  cidr: '192.0.2.9/24',
} as const;
const own: OwnBoot = {
  args: ['console=tty0', 'console=ttyS1,57600', 'iommu=off'],
  server: '192.0.2.1',
  link,
  dns: ['192.0.2.53'],
};
const PORT = 'BOOTIF=01-52-54-00-00-01-00';

it("passes the agent's port and arguments on, with the consoles where the installed system gets them", () => {
  expect(commandLineFor(['a=1', '', '---'], own)).toBe(
    `${PORT} ip=dhcp iommu=off a=1 --- console=tty0 console=ttyS1,57600`,
  );
});

it("lets a template's arguments replace the agent's", () => {
  expect(commandLineFor(['ip=dhcp6', 'console=ttyS2', 'iommu=pt'], own)).toBe(
    `${PORT} ip=dhcp6 console=ttyS2 iommu=pt`,
  );
});

it('gives a machine with no DHCP its address, and asks for none outside its VLAN', () => {
  const fixed = { ...own, args: [], isStatic: true, gateway: '192.0.2.254' };
  expect(commandLineFor([], fixed)).toBe(`${PORT} ip=192.0.2.9::192.0.2.254:255.255.255.0:::none:192.0.2.53`);
  expect(commandLineFor([], { ...fixed, vlan: '20' })).toBe(PORT);
  expect(networkFile({ ...fixed, vlan: "20'; reboot" })).toContain("vlan='20 reboot'\naddress='192.0.2.9/24'\n");
});

it('refuses a command line that the kernel would cut', () => {
  expect(() => commandLineFor(['x'.repeat(2000)], own)).toThrow('Linux takes 2047');
});
