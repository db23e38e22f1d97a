import type { ReportTarget } from '../format.ts';

/**
 * Vendor-data with which a new OS reports cloud-init's result, so that user-data stays untouched. cloud-init runs it
 * once for each instance. The reporter is detached, so it never delays a boot, and lives in /run, so a reboot
 * removes it. It is Python because every cloud-init image has that, and not every one has curl.
 */
export function reportingVendorData({ urls, token }: ReportTarget): string {
  const settings = Buffer.from(JSON.stringify({ urls, token })).toString('base64');
  return `#!/bin/sh
umask 077
cat > /run/ingot-report.py <<'END'
import base64, json, os, time, urllib.error, urllib.request

settings = json.loads(base64.b64decode("${settings}").decode())
result = "/run/cloud-init/result.json"
while not os.path.exists(result):
    time.sleep(1)
with open(result) as file:
    errors = [str(error)[:1000] for error in json.load(file)["v1"]["errors"][:20]]
body = json.dumps({"errors": errors}).encode()
headers = {"Authorization": "Bearer " + settings["token"], "Content-Type": "application/json"}
for attempt in range(150):
    url = settings["urls"][attempt % len(settings["urls"])]
    try:
        urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=20)
        break
    except urllib.error.HTTPError as error:
        if error.code in (401, 403, 404):
            break
    except Exception:
        pass
    time.sleep(min(2 + attempt, 30))
END
python=$(command -v python3 || echo /usr/libexec/platform-python)
if ! systemd-run --quiet --no-block --unit=ingot-report "$python" /run/ingot-report.py 2>/dev/null; then
  setsid "$python" /run/ingot-report.py </dev/null >/dev/null 2>&1 &
fi
`;
}
