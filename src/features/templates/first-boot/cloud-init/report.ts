import type { ReportTarget } from '../format.ts';

const HOME = '/var/lib/ingot-report';
/** Holds the id of a boot until cloud-init has finished in it, or it has been shut down. */
const UNFINISHED = `${HOME}/unfinished`;
const BOOT_ID = '/proc/sys/kernel/random/boot_id';
const UNIT = '/etc/systemd/system/ingot-report.service';
const WANTS = '/etc/systemd/system/multi-user.target.wants';

/** Python, because every cloud-init image has that, and not every one has curl. */
const reporter = (settings: string): string => String.raw`
import base64, glob, json, os, re, shutil, subprocess, sys, time, urllib.error, urllib.request

settings = json.loads(base64.b64decode("${settings}").decode())
RESULT, STATUS, SAVED = "/run/cloud-init/result.json", "/run/cloud-init/status.json", "${HOME}/errors.json"

def read(path):
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""

def jobs():
    """The units that systemd is about to start or stop. None if it does not say."""
    try:
        words = subprocess.check_output(["systemctl", "list-jobs", "--no-legend", "--full"]).decode().split()
        return [word for word in words if "." in word]
    except (OSError, subprocess.CalledProcessError):
        return None

def logged_errors():
    """cloud-init forgets its errors at each boot, and those of a stage that is cut short. Its log has them."""
    log = read("/var/log/cloud-init.log").rpartition(" new=True\n")[2]
    found = ["the module %s failed" % name for name in re.findall(r"\]: Running module (\S+) .* failed\n", log)]
    found += ["%s exited with %s" % each for each in re.findall(r"Command: \['(\S+/scripts/\S+)'\]\nExit code: (\S+)", log)]
    for stage, trace in re.findall(r"\]: failed stage (\S+)\n((?:Traceback.*\n(?: .*\n)*.*)?)", log):
        if "SystemExit" not in trace:
            found.append("the stage %s failed" % stage)
    return list(dict.fromkeys(found))

def was_cut_short():
    """cloud-init never runs a script again, so after a crash the next boot would look like a success."""
    if read("${UNFINISHED}") in ("", read("${BOOT_ID}")):
        return False
    scripts = "".join(map(read, glob.glob("/var/lib/cloud/instance/scripts/*")))
    return not re.search(r"reboot\b.*\W(-f|--force)|\W(-f|--force).*\breboot|sysrq-trigger", scripts)

def errors_so_far(stopping):
    errors = json.loads(read(SAVED) or "[]")
    if not errors and was_cut_short():
        errors = logged_errors() + ["the first boot ended with no shutdown, as by a crash or a power cut"]
    status = json.loads(read(RESULT) or read(STATUS) or '{"v1": {}}')["v1"]
    for part in [status] + [stage for stage in status.values() if isinstance(stage, dict)]:
        for error in map(str, part.get("errors", [])):
            # A shutdown ends cloud-init with a signal, which some versions count as an error.
            if error not in errors and not (stopping and error.startswith("sys.exit(")):
                errors.append(error)
    try:
        with open(SAVED + ".new", "w") as file:
            json.dump(errors, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(SAVED + ".new", SAVED)
        os.remove("${UNFINISHED}")
    except OSError:
        pass
    return errors or logged_errors()

def send(errors, attempts, timeout):
    body = json.dumps({"errors": [error[:1000] for error in errors[:20]]}).encode()
    headers = {"Authorization": "Bearer " + settings["token"], "Content-Type": "application/json"}
    for attempt in range(attempts):
        time.sleep(min(attempt, 30))
        url = settings["urls"][attempt % len(settings["urls"])]
        try:
            urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=timeout)
            return True
        except urllib.error.HTTPError as error:
            if error.code in (401, 403, 404):
                return True
        except Exception:
            pass
    return False

def uninstall():
    for path in ("${WANTS}/ingot-report.service", "${UNIT}"):
        if os.path.lexists(path):
            os.remove(path)
    shutil.rmtree("${HOME}", ignore_errors=True)

if sys.argv[1:] == ["stop"]:
    pending = jobs() or []
    if "shutdown.target" in pending:
        errors = errors_so_far(True)
        # After a restart cloud-init has more to do. After a power-off there may be no other chance.
        if {"poweroff.target", "halt.target"} & set(pending) and send(errors, 4, 5):
            uninstall()
else:
    # A boot that ends without cloud-init is a later one: the first has turned it off.
    while not os.path.exists(RESULT) and (os.path.exists(STATUS) or jobs() != []):
        time.sleep(1)
    if "shutdown.target" not in (jobs() or []):
        send(errors_so_far(False), 150, 20)
        uninstall()
`;

/**
 * Vendor-data with which a new OS reports cloud-init's result, so that user-data stays untouched. cloud-init runs it
 * once for each instance, before `runcmd`. It leaves a service that never delays a boot, lasts through restarts, is
 * stopped while the network is still up, and removes itself when it has reported.
 */
export function reportingVendorData({ urls, token }: ReportTarget): string {
  const settings = Buffer.from(JSON.stringify({ urls, token })).toString('base64');
  return `#!/bin/sh
mkdir -p -m 700 ${HOME}
cat > ${HOME}/report.py <<'END'${reporter(settings)}END
cat ${BOOT_ID} > ${UNFINISHED}
python=$(command -v python3 || echo /usr/libexec/platform-python)
if [ -d /run/systemd/system ]; then
  cat > ${UNIT} <<UNIT
[Unit]
Description=Report the first boot to Ingot
After=network.target

[Service]
ExecStart=$python ${HOME}/report.py
ExecStop=/bin/sh -c '[ ! -e ${HOME} ] || exec $python ${HOME}/report.py stop'
TimeoutStopSec=45
UNIT
  mkdir -p ${WANTS}
  ln -sf ${UNIT} ${WANTS}/
  sync ${HOME}/* ${HOME} ${UNIT} ${WANTS}
  systemctl start ingot-report.service && exit
fi
setsid "$python" ${HOME}/report.py </dev/null >/dev/null 2>&1 &
`;
}
