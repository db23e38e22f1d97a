"""Takes each case in /tmp/cases.json through cloud-init and netplan, and brings it up with systemd-networkd.
A case with keyfiles is also brought up with NetworkManager, and with Ingot's own files for systemd-networkd.

Many kernels, and most containers, have no bonds or VLANs. So a veth of the same name stands in for each one, and gets
the .network file that netplan wrote for it. Every veth's other end is in a second namespace, with a DHCP server.
"""
import contextlib, glob, json, multiprocessing, os, re, shutil, subprocess, time
from concurrent.futures import ThreadPoolExecutor

import yaml
import cloudinit.distros.debian, cloudinit.distros.rocky
from cloudinit.cmd.devel import net_convert

DEADLINE_SECONDS = 40


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
    return done.stdout


def convert(home, renderer, distribution):
    words = f"-p {home}/config -k yaml -d {home}/{renderer} -D {distribution} -O {renderer}"
    # In a process of its own, because the converter changes its own settings as it runs.
    arguments = ("net-convert", net_convert.get_parser().parse_args(words.split()))
    process = multiprocessing.get_context("fork").Process(target=net_convert.handle_args, args=arguments)
    process.start()
    process.join()
    if process.exitcode != 0:
        raise RuntimeError(f"cloud-init cannot convert this for {renderer}: {open(f'{home}/config').read()!r}")


def generate(home, text):
    os.makedirs(home)
    open(f"{home}/config", "w").write(text)
    convert(home, "network-manager", "rocky")
    convert(home, "eni", "debian")
    convert(home, "sysconfig", "rocky")
    convert(home, "netplan", "debian")
    done = subprocess.run(["/usr/libexec/netplan/generate", "--root-dir", f"{home}/netplan"], capture_output=True, text=True)
    files = {os.path.basename(path): open(path).read() for path in glob.glob(f"{home}/netplan/run/systemd/network/*")}
    return {"netplan": done.stderr, "files": files}


@contextlib.contextmanager
def started(*command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def namespace():
    hold = "ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; echo; exec sleep 600"
    with started("unshare", "--net", "sh", "-c", hold, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder.pid, ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def stanzas_of(text):
    config = yaml.safe_load(text)
    return {name: stanza for kind in ("ethernets", "bonds", "vlans") for name, stanza in config.get(kind, {}).items()}


@contextlib.contextmanager
def wired(stanzas):
    with namespace() as (_, machine), namespace() as (switch_pid, switch), contextlib.ExitStack() as stack:
        mac_of = lambda stanza: f"address {stanza['match']['macaddress']}" if "match" in stanza else ""
        numbered = list(enumerate(stanzas))
        run(*machine, "ip", "-batch", "-", text="".join(
            f"link add name {name} {mac_of(stanzas[name])} type veth peer name port{n} netns {switch_pid}\n" for n, name in numbered))
        run(*switch, "ip", "-batch", "-", text="".join(
            f"address add 100.64.{n}.1/24 dev port{n}\nlink set port{n} mtu 9216 up\n" for n, _ in numbered))
        with_dhcp6 = [n for n, name in numbered if stanzas[name].get("dhcp6")]
        run(*switch, "ip", "-batch", "-", text="".join(f"address add fd00:{n}::1/64 dev port{n} nodad\n" for n in with_dhcp6))
        stack.enter_context(started(
            *switch, "dnsmasq", "--no-daemon", "--user=root", "--group=root", "--enable-ra",
            "--port=0", "--no-ping", "--leasefile-ro", "--conf-file=/dev/null",
            *[f"--dhcp-range=fd00:{n}::10,fd00:{n}::20" for n in with_dhcp6],
            *[f"--dhcp-range=100.64.{n}.10,100.64.{n}.20" for n, _ in numbered], stderr=subprocess.DEVNULL))
        yield machine, stack


def kernel_state(machine, stanzas):
    ask = lambda *words: json.loads(run(*machine, "ip", "-json", *words))
    return {
        "links": [link for link in ask("address") if link["ifname"] in stanzas],
        "routes": {"4": ask("-4", "route"), "6": ask("-6", "route")},
    }


def is_done(stanza, state):
    # A link that is to get no address waits for one for ever.
    if not (stanza["dhcp4"] or "dhcp6" in stanza or "addresses" in stanza):
        return state.get("CARRIER_STATE") == "carrier"
    return state.get("ADMIN_STATE") == "configured" and state["has_lease"] == stanza["dhcp4"]


def bring_up(home, text, files):
    """What the kernel holds once systemd-networkd has finished with every link, or has given up."""
    stanzas = stanzas_of(text)
    os.makedirs(f"{home}/run/network")
    os.makedirs(f"{home}/run/netif")
    shutil.chown(f"{home}/run/netif", 998, 998)
    for name in stanzas:
        unit = re.sub(r"(?s)\[Match\].*?\n\n", f"[Match]\nName={name}\n\n", files[f"10-netplan-{name}.network"], count=1)
        open(f"{home}/run/network/{name}.network", "w").write(re.sub(r"(?m)^(Bond|VLAN)=.*\n", "", unit))

    with wired(stanzas) as (machine, stack):
        start = f"mount -t sysfs -o ro sys /sys; mount --bind {home}/run /run/systemd; exec /usr/lib/systemd/systemd-networkd"
        stack.enter_context(started(
            *machine, "unshare", "--mount", "sh", "-ec", start,
            stderr=open(f"{home}/log", "w"), env={**os.environ, "SYSTEMD_LOG_TARGET": "console"}))

        def unfinished():
            states = {}
            for path in glob.glob(f"{home}/run/netif/links/[0-9]*"):
                state = dict(re.findall(r"(?m)^(\w+)=(.*)$", open(path).read()))
                state["has_lease"] = os.path.exists(path.replace("/links/", "/leases/"))
                states[os.path.basename(state.get("NETWORK_FILE", ""))] = state
            return [name for name, stanza in stanzas.items() if not is_done(stanza, states.get(f"{name}.network", {}))]

        deadline = time.time() + DEADLINE_SECONDS
        while unfinished() and time.time() < deadline and not re.search(r"(?m): Failed$", open(f"{home}/log").read()):
            time.sleep(0.1)
        return {"unfinished": unfinished(), "log": open(f"{home}/log").read(), **kernel_state(machine, stanzas)}


BUS = """<busconfig><listen>unix:path=%s/bus</listen><policy context="default"><allow user="*"/><allow own="*"/>
<allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
SETTINGS = "[main]\nplugins=keyfile\nrc-manager=unmanaged\nauth-polkit=false\nhostname-mode=none\n"


def bring_up_keyfiles(home, text, files):
    """The same with NetworkManager, and each profile as its library has understood it."""
    stanzas = stanzas_of(text)
    profiles = {}
    for file in files:
        path, content = home + file["path"], file["content"]
        if path.endswith(".nmconnection"):
            name = re.search(r"(?m)^id=(.*)$", content)[1]
            profiles[name] = run("nmcli", "--offline", "connection", "modify", "connection.id", name, text=content)
            content = re.sub(r"(?m)^type=.*", "type=ethernet", re.sub(r"(?s)\[(bond|vlan)\].*?\n\n", "", content))
            if "slave-type=" in content:
                content = re.sub(r"(?m)^(master|slave-type)=.*\n", "", content) + "[ipv4]\nmethod=disabled\n[ipv6]\nmethod=disabled\n"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "w").write(content)
        os.chmod(path, file["mode"])
    open(f"{home}/etc/NetworkManager/NetworkManager.conf", "w").write(SETTINGS)
    open(f"{home}/bus.conf", "w").write(BUS % home)
    os.makedirs(f"{home}/state")
    bus = ["env", f"DBUS_SYSTEM_BUS_ADDRESS=unix:path={home}/bus"]

    with wired(stanzas) as (machine, stack):
        daemon = started("dbus-daemon", f"--config-file={home}/bus.conf", "--print-address", stdout=subprocess.PIPE)
        stack.enter_context(daemon).stdout.readline()
        start = f"""mount -t sysfs -o ro sys /sys; mount -t tmpfs lib /var/lib; mount --bind {home}/state /run/NetworkManager
            mount --bind {home}/etc/NetworkManager /etc/NetworkManager; exec NetworkManager --debug"""
        log = open(f"{home}/nm.log", "w")
        stack.enter_context(started(*machine, *bus, "unshare", "--mount", "sh", "-ec", start, stdout=log, stderr=log))

        def unfinished():
            up = re.findall(r"device \((\S+)\): Activation: successful", open(f"{home}/nm.log").read())
            links = kernel_state(machine, stanzas)["links"] if set(stanzas) <= set(up) else []
            leased = [link["ifname"] for link in links if any(each["local"].startswith("100.64.") for each in link["addr_info"])]
            return [name for name, stanza in stanzas.items() if name not in up or (links and stanza["dhcp4"] and name not in leased)]

        deadline = time.time() + DEADLINE_SECONDS
        while unfinished() and time.time() < deadline:
            time.sleep(0.2)
        return {
            "unfinished": unfinished(),
            "log": open(f"{home}/nm.log").read(),
            "profiles": profiles,
            "resolver": "".join(open(path).read() for path in glob.glob(f"{home}/state/resolv.conf")),
            **kernel_state(machine, stanzas),
        }


os.makedirs("/run/systemd")
os.makedirs("/run/NetworkManager")
cases = json.load(open("/tmp/cases.json"))
texts = [case["text"] for case in cases]
homes = [f"/run/case{index}" for index in range(len(texts))]
results = [generate(home, text) for home, text in zip(homes, texts)]


def finish(home, case, result):
    text = case["text"]
    if "keyfiles" in case:
        result["networkManager"] = bring_up_keyfiles(home, text, case["keyfiles"])
        own = {os.path.basename(file["path"]).replace("60-ingot-", "10-netplan-"): file["content"] for file in case["networkdFiles"]}
        result["withoutNetplan"] = bring_up(f"{home}/own", text, own)
    return {**result, **bring_up(home, text, result["files"])} if result["files"] else result


with ThreadPoolExecutor(8) as pool:
    print(json.dumps(list(pool.map(finish, homes, cases, results))))
