# The parts of a storage fabric in the guest, and ways to wait for it.
# shellcheck shell=bash

set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2; dmesg | tail -n 20 >&2' ERR

nvmet=/sys/kernel/config/nvmet
nqn=nqn.2025-01.test
server=192.0.2.2

# wait_until COMMAND...: the limit is far beyond what an overloaded machine needs.
wait_until() {
  local limit=$((SECONDS + 180))
  until "$@"; do
    if ((SECONDS > limit)); then
      echo "gave up waiting until: $*" >&2
      return 1
    fi
    sleep 0.2
  done
}

# holds FILE PATTERN. Starts no process, since each is slow under emulation.
holds() {
  local value
  # shellcheck disable=SC2053  # A pattern on purpose.
  [[ -r $1 ]] && read -r value <"$1" && [[ $value == $2 ]]
}

# offer SUBSYSTEM DEVICE
offer() {
  local subsystem=$nvmet/subsystems/$nqn:$1
  mkdir -p "$subsystem/namespaces/1"
  echo 1 >"$subsystem/attr_allow_any_host"
  echo -n "$2" >"$subsystem/namespaces/1/device_path"
  echo 1 >"$subsystem/namespaces/1/enable"
}

# open_port NUMBER TRANSPORT
open_port() {
  local port=$nvmet/ports/$1
  mkdir "$port"
  echo "$2" >"$port/addr_trtype"
  echo ipv4 >"$port/addr_adrfam"
  echo $server >"$port/addr_traddr"
  echo 4420 >"$port/addr_trsvcid"
}

# publish PORT SUBSYSTEM
publish() { ln -s "$nvmet/subsystems/$nqn:$2" "$nvmet/ports/$1/subsystems/"; }

# connect TRANSPORT SUBSYSTEM KEEP_ALIVE_SECONDS: sets $controller to a name such as nvme1.
connect() {
  local fabrics reply
  exec {fabrics}<>/dev/nvme-fabrics
  echo "transport=$1,traddr=$server,trsvcid=4420,nqn=$nqn:$2,keep_alive_tmo=$3,reconnect_delay=1,nr_io_queues=1" >&$fabrics
  IFS=, read -r -u $fabrics reply _
  exec {fabrics}>&-
  controller=nvme${reply#instance=}
  wait_until holds "/sys/class/nvme/$controller/state" live
}

disconnect() { echo 1 >"/sys/class/nvme/$1/delete_controller"; }

# serve_nfs FOLDER
serve_nfs() {
  mkdir -p /var/lib/nfs/v4recovery
  touch /var/lib/nfs/etab
  mount -t nfsd nfsd /proc/fs/nfsd
  exportfs -o rw,no_root_squash,insecure,fsid=0 "192.0.2.0/24:$1"
  rpc.mountd -N 2 -N 3
  rpc.nfsd -N 3 -G 10 -L 10 --rdma=20049 2
}
