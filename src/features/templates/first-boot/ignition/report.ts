import type { SystemFile } from '../../../../contract/protocol/network-files.ts';
import { shellWord } from '../../helpers.ts';
import type { ReportTarget } from '../format.ts';

const SCRIPT = '/etc/ingot/report';

/** Ignition stops a boot at its first error, so a system in which this unit runs has had its whole config applied. */
export const REPORT_UNIT = {
  name: 'ingot-report.service',
  enabled: true,
  // Not a oneshot: the end of the boot, for which the script waits, would then wait for the script.
  contents: `[Unit]
Description=Report the first boot to Ingot
ConditionPathExists=${SCRIPT}
After=network.target

[Service]
ExecStart=/bin/sh ${SCRIPT}

[Install]
WantedBy=multi-user.target
`,
};

/** Flatcar and Fedora CoreOS have curl, and no Python. If a unit restarts the machine, the next boot reports. */
export function reportScript({ urls, token }: ReportTarget): SystemFile {
  const content = String.raw`token=${shellWord(token)}
set -- ${urls.map(shellWord).join(' ')}

case $(systemctl is-system-running --wait) in running | degraded) ;; *) exit ;; esac

# Only the config's units count. One of the system's own may fail for want of the Internet.
errors=$(systemctl list-units --failed --plain --no-legend --full | while read -r unit _; do
  own=/etc/systemd/system/$unit
  template=$(printf %s "$own" | sed 's/@.*\./@./')
  if [ -f "$own" ] || [ -d "$own.d" ] || [ -f "$template" ]; then printf '"the unit %s failed"\n' "$unit"; fi
done | head -n 20 | sed 's/\\/\\\\/g' | paste -s -d ,)

attempt=0
while [ $attempt -lt 150 ]; do
  for url; do
    status=$(printf 'Authorization: Bearer %s\n' "$token" | curl --silent --globoff --noproxy '*' --max-time 20 \
      --header @- --header 'Content-Type: application/json' --data "{\"errors\":[$errors]}" \
      --output /dev/null --write-out '%{http_code}' "$url")
    case $status in 204 | 401 | 403 | 404) break 2 ;; esac
  done
  attempt=$((attempt + 1))
  sleep $((attempt < 30 ? attempt : 30))
done
rm -f ${SCRIPT}
`;
  return { path: SCRIPT, content, mode: 0o600 };
}
