#!/bin/sh
# Runs as root beside deploy/ingot.service, in the container of service.test.ts.
set -eu

ready() { curl --silent --fail --retry 90 --retry-delay 1 --retry-all-errors http://127.0.0.1:42114/readyz && echo; }
lease() { busybox udhcpc -i far0 -fqn -T1 -t60 -s /bin/true; }

ready
grep -E '^(Uid|CapEff|Seccomp):' "/proc/$(systemctl show --value -p MainPID ingot)/status"

ip link add lan0 up type veth peer name far0
ip address add 192.0.2.1/24 dev lan0
ip link set far0 up
ingot apply -f - <<END
apiVersion: ingot/v1
kind: Network
metadata: {name: lan}
spec: {cidr: 192.0.2.0/24, interface: lan0, dhcp: {mode: managed}}
END
lease
setpriv --reuid ingot --regid ingot --clear-groups ingot backup --data-dir /var/lib/ingot /tmp

systemctl kill --kill-whom=main --signal KILL ingot
sleep 1
ready
lease
systemctl show -p NRestarts ingot
systemctl stop ingot
systemctl show -p Result ingot
test ! -e /var/lib/ingot/postgres/data/postmaster.pid -a -e /var/lib/ingot/postgres/data/PG_VERSION
echo "The database has stopped cleanly."
