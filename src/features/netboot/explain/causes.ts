import { buildCommand } from '../../../contract/schema/boot-image.ts';
import { unique } from '../../../contract/schema/collections.ts';
import type { Explanation } from '../../../contract/schema/explain.ts';
import type { BootOutcome } from '../timeline.ts';
import type { Facts } from './facts.ts';

export type Cause = Explanation['causes'][number];

const cause = (cause: string, remedy: string): Cause => ({ cause, remedy });

/** The remedy for a request that the server itself refused. The server's reason is the cause. */
export function remedyFor(outcome: string, { hardware, macs, arch }: Facts, network = 'NAME'): string | undefined {
  const build = `Run "${buildCommand(arch ?? 'x86_64')}" on the server, and restart the machine`;
  const remedies: Partial<Record<BootOutcome, string>> = {
    'unknown-machine': hardware
      ? 'Restart it: the MAC has been registered since'
      : `Add ${macs[0]} to a Hardware record, apply it with "ingot apply -f FILE", and restart the machine`,
    'power-failed': `Run "ingot hardware check-bmc ${hardware}", or power the machine on by hand`,
    'netboot-disabled': `Take netboot.enabled out of the record of ${hardware}, and restart it`,
    'wrong-architecture': 'Correct spec.arch in its record',
    'no-boot-image': arch ? build : 'Run that command on the server, and restart the machine',
    'damaged-boot-image': build,
    'unsupported-client': 'In its firmware, choose PXE or HTTP boot as 64-bit UEFI, or PXE as BIOS',
    'pool-full': `Widen dhcp.range, or give the machine a static address. See the holders with "ingot network leases ${network}"`,
    'address-in-use': `Give the machine another address, or wait for that lease to end. See "ingot network leases ${network}"`,
    refused: 'Restart it. A client should ask again after a refusal, so this one has hung',
    declined: "Find the other host with arping. Move it, or take its address out of dhcp.range or the machine's record",
    'other-server': 'Stop that server, or set dhcp.mode to proxy. "ingot doctor" looks for other DHCP servers',
    'unknown-relay':
      "Add the relay's address to spec.relays of its subnet's Network. A relay that several Networks list must send link selection",
    'no-network': 'Apply a Network for that subnet, and check that no NAT lies between it and the server',
    malformed: "Update the NIC's firmware. Capture its packets with: tcpdump -vvn udp port 67 or udp port 69",
    'no-such-file': `Correct the file name in the DHCP server that named it. See "ingot network config ${network}"`,
    'credential-refused':
      'Restart it. If another host took its credential, find that host and change the secrets of its workflow',
    'identity-refused': `If that was not ${hardware}, find the host that has its MAC. It got no work and no secret`,
    'not-wanted': 'Create a workflow for it, and restart it',
    'not-answered': 'Run "ingot doctor", and read the server\'s log',
  };
  return remedies[outcome as BootOutcome];
}

const restart = cause(
  'It has not been switched on or restarted since',
  'Power it on, or restart it. A workflow waits for the next netboot',
);
const bootOrder = cause(
  'Its firmware does not try the network first, or not on this NIC',
  'Enable PXE or HTTP boot for the NIC and put it first in the boot order',
);
const watchConsole = 'Watch its console (screen, or serial at 115200 baud)';
const secureBoot = cause('Secure Boot refused iPXE, which is not signed', 'Set netboot.secureBoot: true in its record');
const selfTest = cause('It is still in its self-test, which can take ten minutes, or has stopped there', watchConsole);

export function silence({ networks, unknownMacs }: Facts, poweredOn: boolean): Cause[] {
  if (networks.length === 0) return [cause('There is no Network, so nothing answers DHCP', 'Run "ingot init"')];
  const port = unique(networks.map(({ ipv6 }) => (ipv6 ? 547 : 67))).join(' or ');
  const notServed = ({ name, problem }: Facts['networks'][number]): Cause =>
    cause(`The network ${name} is not served: ${problem}`, `Fix that, and see "ingot network get ${name}"`);
  const wrongMac = cause(
    `Its record may have the wrong MAC: ${unknownMacs.join(', ')} asked to netboot and is in no record`,
    'Compare them, and correct the record',
  );
  const wrongSiteConfig = ({ name }: Facts['networks'][number]): Cause =>
    cause(
      `The DHCP server of ${name} does not point at Ingot`,
      `Compare its settings with "ingot network config ${name}"`,
    );
  return [
    ...networks.filter(({ problem }) => problem).map(notServed),
    ...(unknownMacs.length > 0 ? [wrongMac] : []),
    poweredOn ? selfTest : restart,
    bootOrder,
    ...networks.filter(({ mode }) => mode === 'external').map(wrongSiteConfig),
    cause(
      `Its requests do not reach the server: a cable, a VLAN, a relay, a slow switch port, or a firewall on UDP port ${port}`,
      `On the server, watch for them with: tcpdump -eni any udp port ${port}`,
    ),
  ];
}

/** For a machine that boots from its ISO, and has not asked for its script. */
export function isoSilent(facts: Facts, wasRead: boolean): Cause[] {
  if (!wasRead) {
    const firewall = `Let it reach TCP port ${facts.ports.boot} of the server, or start the server with --media-url`;
    return [cause('Its BMC cannot reach the URL of the ISO', firewall), selfTest];
  }
  return [
    selfTest,
    secureBoot,
    cause('The address, gateway, VLAN or MAC in its record is wrong', `${watchConsole} for what the ISO tries`),
    ...noHttp(facts),
  ];
}

/** An IPv6 lease is useless without router advertisements. */
export const noAdvertisements = cause(
  'No router advertises the subnet, so the machine has an address and no route',
  'Have the router, or radvd on the server, advertise the prefix with the managed flag',
);

export const notNetbooting: Cause[] = [
  bootOrder,
  cause('It is still running an installed system', 'Restart it. A workflow waits for the next netboot'),
];

export function offerNotTaken(proxy: boolean): Cause[] {
  const lost = cause(
    "The offer did not reach it: a switch's DHCP snooping, or no route back to the relay",
    "Make the server's switch port a trusted one, and check the route",
  );
  if (!proxy) return [cause('Another DHCP server answered first', 'Run "ingot doctor", which looks for one'), lost];
  return [
    cause(
      "The site's DHCP server gave it no address, or a boot file of its own",
      "Read that server's log, and take out its boot options",
    ),
    cause('A firewall blocks UDP port 4011 or 69', 'Open both on the server'),
    lost,
  ];
}

export const plainHttp = cause('Its firmware boots only over HTTPS', 'Allow plain HTTP boot there, or use PXE');

export const noTftp: Cause[] = [
  cause('A firewall blocks TFTP', 'Open UDP port 69 on the server, and let the replies from its high ports through'),
  cause('The machine has no route to the server', "Check the Network's gateway"),
];

export const brokenTftp: Cause[] = [
  cause(
    "A firewall drops TFTP's data, which uses a high port of the server",
    "Allow that UDP traffic, or load the firewall's TFTP helper",
  ),
  cause(
    'The link loses packets, or its MTU is below 1500',
    "Check its switch port's error counters, and set the Network's mtu",
  ),
];

export const loaderSilent: Cause[] = [
  secureBoot,
  cause('iPXE started, and got no link or no address', `${watchConsole}. Set its switch port to edge (portfast)`),
];

export function noHttp({ ports }: Facts): Cause[] {
  return [
    cause(`A firewall blocks TCP port ${ports.boot}`, 'Open it on the server'),
    cause(
      "The server's --boot-addr is not an address that the machine can reach",
      'Start the server without that flag',
    ),
  ];
}

export const noKernel: Cause[] = [
  cause(
    'The link drops long downloads: an MTU mismatch, a proxy or a firewall',
    `${watchConsole} for the loader's error`,
  ),
  cause('It has too little memory for the boot image', 'Give it at least 512 MB'),
];

export const kernelRefused: Cause[] = [
  cause(
    'The loader could not download or start the kernel',
    'Look up the iPXE error number at https://ipxe.org/err/, and run "ingot doctor"',
  ),
  ...noKernel,
];

export function noAgent({ ports }: Facts, hasAddress: boolean): Cause[] {
  const blocked = cause(
    `The agent cannot reach TCP port ${ports.agent}: a firewall, or the server's --agent-addr`,
    'Open the port. The agent prints the address that it tries on the console',
  );
  if (hasAddress) return [blocked];
  return [
    cause('The kernel hung or ran out of memory', `${watchConsole}. Add "debug" to netboot.kernelArgs for more`),
    cause(
      'The boot image has no driver for its NIC, or the port needs a VLAN tag',
      `${watchConsole} for the NICs it found. Check the Network's vlan`,
    ),
    blocked,
  ];
}

/** Why a system that has started gives no sign of it, by the action that wrote its first-boot files. */
function silentSystem({ ports, workflow }: Facts): Cause[] {
  if (workflow?.uses?.includes('ignition'))
    return [
      cause('Ignition failed and stopped the boot, as when it cannot fetch a file', `${watchConsole} for its error`),
      cause(
        `The new system is up, and a unit is still starting or it cannot reach TCP port ${ports.boot} of the server`,
        'Log in and run "systemctl list-jobs" and "systemctl status ingot-report"',
      ),
    ];
  if (workflow?.uses?.includes('installer'))
    return [
      cause(
        `The new system is up, and has no network or cannot reach TCP port ${ports.boot} of the server`,
        'Log in and run "systemctl status ingot-report", or give await-boot a port to probe',
      ),
      cause('The installer has not restarted the machine', 'Make its answer file end with a reboot'),
    ];
  if (workflow?.uses?.includes('talos'))
    return [
      cause(
        'Talos has refused its config, or has found none and is in maintenance mode',
        `${watchConsole}. Check the config with "talosctl validate --mode metal"`,
      ),
      cause(
        'It is a worker, whose API starts only when a control plane has signed its certificate',
        "Start a control plane, and check that the worker reaches the cluster's endpoint",
      ),
      cause('The server cannot reach TCP port 50000 of the machine', 'Open the port, or give await-boot a host'),
    ];
  return [
    cause(
      `The new system is up, and cloud-init is missing or cannot reach TCP port ${ports.boot} of the server`,
      'Log in and run "cloud-init status --long", or give await-boot a port to probe',
    ),
  ];
}

/** Why a system with an encrypted volume has not even asked for an address. */
function passphrasePrompt({ hardware, workflow }: Facts): Cause[] {
  if (!workflow?.uses?.includes('encrypt')) return [];
  return [
    cause(
      'It waits at a prompt for its recovery key, because its TPM did not unlock the encrypted volume',
      `Look at its console. An admin gets the key with "ingot hardware recovery-key ${hardware}". Check that its kernel has a driver for the TPM`,
    ),
  ];
}

export function noFirstBoot(facts: Facts, hasAddress: boolean, looping: boolean): Cause[] {
  const unbootable = cause(
    'The disk does not boot: the image is not made for its firmware (BIOS or UEFI), or another disk comes first',
    `${watchConsole}. Try netboot.fallThrough: exit`,
  );
  if (looping) return [unbootable];
  return hasAddress ? silentSystem(facts) : [...passphrasePrompt(facts), unbootable, ...silentSystem(facts)];
}

/** Until the agent runs, the causes lie in the site's BMCs, networks and server, of which a project is told nothing. */
export function forProject(facts: Facts, { expected, causes }: Pick<Explanation, 'expected' | 'causes'>): Cause[] {
  if (!expected || expected === 'action' || expected === 'first-boot' || facts.workflow?.unconfirmed) return causes;
  const site = cause(
    "Something in the machine's hardware or in the site's network",
    `Ask one of the site's operators to run "ingot hardware explain ${facts.hardware}"`,
  );
  return [...causes.filter((each) => each === restart || each === selfTest), site];
}
