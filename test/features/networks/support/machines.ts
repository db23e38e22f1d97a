import fc from 'fast-check';

/** Networks of every sort, for `machine` to have addresses in. */
export const networks = {
  plain: { cidr: '192.0.2.0/24', gateway: '192.0.2.1', nameservers: ['192.0.2.2'], domain: 'lab.example' },
  tagged: { cidr: '198.51.100.0/24', gateway: '198.51.100.1', nameservers: ['192.0.2.3'], vlan: 30, mtu: 9000 },
  isolated: { cidr: '10.1.0.0/16', mtu: 1400 },
  six: { cidr: '2001:db8:1::/64', gateway: 'fe80::1', nameservers: ['2001:db8::53'] },
  'six-tagged': { cidr: '2001:db8:2::/64', gateway: '2001:db8:2::1', vlan: 30 },
};

const sometimes = <T>(...values: T[]) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: 2 }, { arbitrary: fc.constantFrom(...values), weight: 1 });

const ADDRESSES = [
  '192.0.2.N/24',
  '192.0.2.1N/32',
  '198.51.100.N/24',
  '10.1.0.N/16',
  '10.1.1.N/24',
  '172.16.N.7/24',
  '172.17.N.0/31',
  '203.0.113.N/32',
  '2001:db8:1::N/64',
  '2001:db8:2::N/64',
  '2001:db8:3:N::7/64',
  '2001:db8:4::N/128',
];
const ROUTERS = ['192.0.2.254', '172.16.N.1', '172.17.N.1', '203.0.113.1', '169.254.0.1'];
const ROUTERS6 = ['fe80::1', '2001:db8:3:N::1', '2001:db8:9::N'];

const metric = sometimes(0, 1, 100, 500);
const route = fc.oneof(
  fc.record({
    to: fc.constantFrom('default', '0.0.0.0/0', '10.N.0.0/16', '10.N.9.9/24'),
    via: fc.constantFrom(...ROUTERS),
    metric,
  }),
  fc.record({ to: fc.constantFrom('default', '2001:db8:aN::/48'), via: fc.constantFrom(...ROUTERS6), metric }),
  fc.record({ to: fc.constantFrom('172.20.N.0/24', '2001:db8:bN::/64') }),
);

const addressing = fc.record({
  addresses: fc.uniqueArray(fc.constantFrom(...ADDRESSES), {
    maxLength: 2,
  }),
  gateway: sometimes('none', ...ROUTERS, ...ROUTERS6),
  routes: fc.option(fc.array(route, { maxLength: 2 }), { nil: undefined, freq: 2 }),
  nameservers: sometimes([], ['192.0.2.53', '2001:db8::35']),
  mtu: sometimes(1400, 1500, 9000),
  dhcp: sometimes(true, false),
  dhcp6: sometimes(true),
  untagged: sometimes(true, false),
});

const trunk = fc.record({
  ports: fc.constantFrom(1, 1, 2),
  isNamed: fc.boolean(),
  own: addressing,
  vlans: fc.oneof(fc.constant([]), fc.array(addressing, { maxLength: 2 })),
});

/** The interfaces of a machine with ports, bonds and VLANs. Not all of them make sense. */
export const machine = fc.array(trunk, { minLength: 1, maxLength: 3 }).map((trunks) => {
  const interfaces: object[] = [];
  // Each interface has addresses of its own.
  const add = (nic: object) =>
    interfaces.push(JSON.parse(JSON.stringify(nic).replaceAll('N', `${interfaces.length + 11}`)));
  const mac = '52:54:00:00:00:N';
  for (const [index, { ports, isNamed, own, vlans }] of trunks.entries()) {
    const name = `${ports > 1 ? 'bond' : 'lan'}${index}`;
    const members = [`${name}a`, `${name}b`];
    if (ports > 1) {
      for (const member of members) add({ name: member, mac });
      add({ name, bond: { members }, ...own });
    } else add({ name: isNamed || vlans.length > 0 ? name : undefined, mac, ...own });
    for (const [at, vlan] of vlans.entries())
      add({ name: `${name}v${at}`, vlan: { id: 30 + at, link: name }, ...vlan });
  }
  return interfaces;
});
