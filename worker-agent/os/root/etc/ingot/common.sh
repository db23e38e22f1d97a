export PATH=/usr/sbin:/usr/bin HOME=/root

say() {
  read -r uptime _ </proc/uptime
  echo "ingot [${uptime%.*}s] $*"
}

# Whole seconds since power-on. The wall clock may be wrong, and the agent may step it.
now() {
  read -r uptime _ </proc/uptime
  echo "${uptime%.*}"
}

# The value of ingot.NAME= on the kernel command line.
parameter() (
  set -f
  read -r line </proc/cmdline
  for word in $line; do
    case $word in "ingot.$1="*) value=${word#*=} ;; esac
  done
  printf '%s' "${value-}"
)

# HOST of HOST:PORT or [HOST]:PORT.
host_of() (
  host=${1%:*} && host=${host#[}
  echo "${host%]}"
)

# Takes a list of domains to search and one of nameservers.
write_resolver() {
  {
    [ -z "$1" ] || echo "search $1"
    for nameserver in $2; do echo "nameserver $nameserver"; done
  } >/etc/resolv.conf
}

# There is no udev. A driver can add a bus with more devices on it, so repeat until no device is new.
load_drivers() {
  # To busybox's grep, an empty list of patterns matches everything.
  [ -s /run/modaliases ] || echo none >/run/modaliases
  while :; do
    # The auxiliary bus (mlx4_en) and the MMC bus have no modalias files.
    cat /sys/bus/*/devices/*/uevent 2>/dev/null | sed -n 's/^MODALIAS=//p' | sort -u |
      grep -vxFf /run/modaliases >/run/modaliases.new
    [ -s /run/modaliases.new ] || return 0
    cat /run/modaliases.new >>/run/modaliases
    # By its path, because busybox's shell prefers its own modprobe, which knows no soft dependencies.
    tr '\n' '\0' </run/modaliases.new | xargs -0 /usr/sbin/modprobe --all --quiet --use-blacklist
  done
}
