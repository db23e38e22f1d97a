# Finds the consoles that someone may be watching, and shows them the log.

LOG=/run/console.log

# An unsigned number of ACPI's Serial Port Console Redirection table, by its offset and size.
spcr_field() {
  echo $(($(od -An -j "$1" -N "$2" -t "u$2" /sys/firmware/acpi/tables/SPCR 2>/dev/null)))
}

# The port to which the firmware redirects its own console. On x86 the kernel makes no use of that table.
spcr_port() (
  address=$(spcr_field 44 8)
  # Firmware whose redirection is off leaves the address at zero.
  [ "$address" != 0 ] || return
  if [ "$(spcr_field 40 1)" = 1 ]; then attribute=port; else attribute=iomem_base; fi
  for path in /sys/class/tty/*/"$attribute"; do
    read -r value <"$path"
    [ $((value)) != "$address" ] || basename "${path%/*}"
  done
)

spcr_speed() {
  case $(spcr_field 58 1) in 3) echo 9600 ;; 4) echo 19200 ;; 6) echo 57600 ;; *) echo 115200 ;; esac
}

# Serial-over-LAN is COM1, COM2 or COM3 by the board's make, or a PCI device with Intel AMT. Type 0 is an absent port.
usual_ports() (
  for path in /sys/class/tty/ttyS*/port; do
    read -r port <"$path" || continue
    read -r type <"${path%/*}/type" || continue
    [ $((port)) = 0 ] || [ "$type" = 0 ] || basename "${path%/*}"
  done
  [ ! -e /dev/ttyAMA0 ] || echo ttyAMA0
) 2>/dev/null

# Sets $consoles to the screen and the kernel's consoles, and $other_ports to the serial ports that may be in use too.
find_consoles() {
  read -r consoles </sys/class/tty/console/active
  other_ports=''
  case " $consoles" in *" tty"[0-9]*) ;; *) consoles="$consoles tty0" ;; esac
  # The server leaves this out if the machine's record names a console.
  [ "$(parameter consoles)" = all ] || return
  # ttyS0 is only the server's guess. Any other serial console was chosen by an Arm board's firmware.
  case $consoles in *tty[A-Z]*) grep -qw console=ttyS0,115200 /proc/cmdline || return ;; esac

  redirected=$(spcr_port)
  for port in $({ usual_ports && echo "$redirected"; } | sort -u); do
    if [ "$port" = "$redirected" ]; then speed=$(spcr_speed); else speed=115200; fi
    stty -F "/dev/$port" "$speed" clocal -crtscts -ixon 2>/dev/null || continue
    case " $consoles " in *" $port "*) ;; *) other_ports="$other_ports $port" ;; esac
  done
}

# Copies its input to every console. The other ports follow a file, so that one that never drains cannot stop the agent.
show_on_consoles() {
  : >$LOG
  for port in $other_ports; do tail -n +1 -f $LOG >"/dev/$port" & done
  # The file is in RAM, and a machine may wait here for months.
  while sleep 600; do [ "$(stat -c %s $LOG)" -lt 1000000 ] || : >$LOG; done &
  tee -a $LOG $(printf '/dev/%s ' $consoles) >/dev/null
}

# The loop leads the session, because a leader that ends hangs up the terminal for the log too.
# The second setsid forks. A job started with & would ignore Ctrl-C.
start_shells() {
  for name in $consoles $other_ports; do
    [ "$name" != tty0 ] || name=tty1
    (setsid setsid -c sh -c 'trap : INT QUIT; while :; do bash; sleep 1; done' <>"/dev/$name" >&0 2>&0)
  done
}
