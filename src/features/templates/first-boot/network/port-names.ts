import type { SystemFile } from '../../../../contract/protocol/network-files.ts';
import type { CompleteInterface } from '../../../networks/index.ts';

const SCRIPT = '/etc/ingot/name-ports';

// udev alone will not do: it cannot give a port a name that another still has, as when eth0 and eth1 change places.
const RENAME = `#!/bin/sh
# Gives each port the name from its Hardware record. A port that is absent is passed over.
name_port() {
  for link in /sys/class/net/*; do
    # A bond or a VLAN has its port's MAC.
    grep -qsE '^DEVTYPE=(bond|vlan|bridge)$' "$link/uevent" && continue
    [ "$(cat "$link/address" 2>/dev/null)" = "$1" ] || continue
    [ "\${link##*/}" = "$2" ] && return
    [ -e "/sys/class/net/$2" ] && ip link set dev "$2" down && ip link set dev "$2" name 'eth%d'
    ip link set dev "\${link##*/}" down && ip link set dev "\${link##*/}" name "$2"
    return
  done
  echo "no port has the MAC $1, so there is no $2"
}
`;

const UNIT = `[Unit]
Description=Name the network ports
DefaultDependencies=no
Wants=network-pre.target
After=systemd-udev-trigger.service
Before=network-pre.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/bin/udevadm settle
ExecStart=/bin/sh ${SCRIPT}
`;

/** A service that names the ports at each boot, before the network starts. None if no port has a name. */
export function portNamingFiles(interfaces: CompleteInterface[]): SystemFile[] {
  const calls = interfaces.flatMap(({ mac, name }) => (mac && name ? `name_port ${mac} ${name}\n` : []));
  if (calls.length === 0) return [];
  return Object.entries({
    [SCRIPT]: RENAME + calls.join(''),
    '/etc/systemd/system/ingot-name-ports.service': UNIT,
    '/etc/systemd/system/sysinit.target.d/ingot-name-ports.conf': '[Unit]\nWants=ingot-name-ports.service\n',
  }).map(([path, content]) => ({ path, content, mode: 0o644 }));
}
