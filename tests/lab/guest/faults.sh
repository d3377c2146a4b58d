#!/bin/bash
# Runs in the guest: builds a healthy storage fabric, breaks it in one way after another, and saves what the doctor says
# each time as NAME.json. test_guest.py judges those.
#
#   faults.sh HEADRACE

# shellcheck source=tests/lab/guest/lab.sh
source "${0%/*}/lab.sh"
# shellcheck source=tests/lab/guest/objects.sh
source "${0%/*}/objects.sh"
# shellcheck source=tests/lab/guest/slowdowns.sh
source "${0%/*}/slowdowns.sh"
headrace=$1

# The devices that test_guest.py gives the guest.
good_drive=0000:03:00.0 root_port=00:10.0 worn_drive=0000:00:11.0 bad_drive=0000:00:12.0 lone_drive=0000:00:13.0

# [interval=SECONDS] examine NAME [OPTION...]
examine() {
  "$headrace" doctor --json --timeout 300 --interval "${interval:-0}" "${@:2}" >"$1.json" || (($? <= 3))
  echo "$SECONDS s: $1" >&2
}

# Each scene starts from a log that has none of the last one's errors.
forget() { dmesg --clear; }

# attach ADDRESS: sets $controller, and $disk to its namespace.
attach() {
  echo nvme >"/sys/bus/pci/devices/$1/driver_override"
  echo "$1" >/sys/bus/pci/drivers/nvme/bind
  local found=("/sys/bus/pci/devices/$1"/nvme/nvme*)
  controller=${found[0]##*/}
  disk=/dev/${controller}n1
  wait_until test -b "$disk"
}

detach() { echo "$1" >/sys/bus/pci/drivers/nvme/unbind; }
state_is() { holds "/sys/class/nvme/$1/state" "$2"; }
log_has() { [[ $(dmesg) == *"$1"* ]]; }

drives() {
  attach $worn_drive
  examine smart-warning
  detach $worn_drive

  attach $bad_drive
  if dd if="$disk" of=/dev/null iflag=direct bs=4k skip=256 count=1 status=none 2>/dev/null; then return 1; fi
  examine io-errors
  detach $bad_drive
  forget
}

platform() {
  # Linux 6.1 changes the type only of a group that has one device, and the good drive shares its with a switch.
  local group=/sys/bus/pci/devices/$lone_drive/iommu_group
  echo DMA >$group/type
  attach $lone_drive
  examine iommu
  detach $lone_drive
  echo identity >$group/type

  attach $good_drive
  mkfs.ext4 -qF -E lazy_itable_init=0,nodiscard "$disk"
  mount -o data=writeback "$disk" /mnt
  dd if=/dev/zero of=/mnt/file bs=64k count=16 conv=fsync status=none
  examine writeback /mnt/file
  umount /mnt
  mount "$disk" /mnt

  # Redirection of requests and of completions, as the kernel sets it when there is an IOMMU.
  setpci -s $root_port ECAP_ACS+6.w=000d
  examine acs /mnt/file
  setpci -s $root_port ECAP_ACS+6.w=0
}

# Runs the manual's commands for attaching storage, which test_guest.py has put in manual.sh.
follow_the_manual() (
  # Someone who types them mounts a namespace after it has appeared, and the doctor is slow under emulation.
  # shellcheck disable=SC2317,SC2329  # The manual calls these.
  mount() { wait_until command mount "$@"; }
  # shellcheck disable=SC2317,SC2329
  headrace() { if [[ $1 == doctor ]]; then examine "manual-$(basename "${!#}")" "${@:2}"; else "$headrace" "$@" --json; fi; }
  # shellcheck source=/dev/null
  source manual.sh >manual.out
  sha256sum /mnt/model.safetensors >manual.served
  exportfs -f # Once a client has listed /mnt, the server's cache holds the mounts in it.
  umount /mnt/pool /mnt/nfs
  disconnect nvme1
  forget
)

transports() {
  truncate -s 16M /tmp/namespace
  mkfs.ext4 -qF /tmp/namespace
  offer pool "$(losetup --find --show /tmp/namespace)"
  open_port 1 rdma
  open_port 2 tcp
  publish 1 pool
  publish 2 pool
  serve_nfs /mnt
  mkdir /tmp/nfs
  follow_the_manual

  # Long keep-alives, so that a stalled guest cannot lose a path.
  connect rdma pool 600
  over_rdma=$controller
  mount -t nfs -o vers=4.2,proto=rdma,port=20049 $server:/ /tmp/nfs
  interval=1 examine healthy --expect-rdma --expect-paths 1 /mnt/file
  setpriv --reuid 65534 --regid 65534 --clear-groups /tmp/bin/headrace doctor --json --timeout 300 --interval 0 \
    >not-root.json || (($? <= 3))
  examine latency --probe-latency --latency-limit 1us "/dev/${over_rdma}n1"
  umount /tmp/nfs

  mount -t nfs -o vers=4.2,proto=tcp $server:/ /tmp/nfs
  examine nfs-on-tcp --expect-rdma
  umount /tmp/nfs

  connect tcp pool 600
  over_tcp=$controller
  examine nvme-on-tcp --expect-rdma
}

listens() { [[ -n $(ss --no-header --listening --tcp "sport = $1") ]]; }

# A starved guest may send next to nothing in the seconds that are measured. These two say whether it sent enough.
examine_bandwidth() {
  examine bandwidth-listener --probe-listen --probe-port rxe1 &
  wait_until listens 18515
  examine bandwidth --probe-bandwidth $server
  wait
  [[ $(<bandwidth.json) != *'"mb_per_s.65536":"0.00"'* ]]
}

examine_under_loss() {
  interval=2 examine packet-loss
  [[ $(<packet-loss.json) =~ completer_retry_err\ rose\ by\ [0-9]{2} ]]
}

traffic() {
  ip link set veth1 mtu 9000
  examine mtu
  ip link set veth1 mtu 1500

  wait_until examine_bandwidth

  # A short timeout keeps the writes coming in spite of the loss.
  local writes=(ib_write_bw -x 1 -F -u 12 -s 16384 -t 4 -p 18600 -D 600) jobs=()
  "${writes[@]}" -d rxe1 &>/dev/null &
  jobs+=($!)
  wait_until listens 18600
  "${writes[@]}" -d rxe0 $server &>/dev/null &
  jobs+=($!)
  tc qdisc add dev sw1 root netem loss 5%
  wait_until holds /sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err '[1-9][0-9][0-9]*'
  wait_until examine_under_loss
  tc qdisc del dev sw1 root
  kill "${jobs[@]}" 2>/dev/null || true # The loss may have ended them.
  wait
}

outages() {
  # The host sees a removed target at once, and needs no keep-alive for it.
  rm "$nvmet"/ports/*/subsystems/*
  wait_until log_has "$over_rdma: Connect rejected"
  wait_until log_has "$over_tcp: failed to connect socket: -111"
  examine target-removed
  publish 1 pool
  publish 2 pool
  wait_until state_is "$over_rdma" live
  wait_until state_is "$over_tcp" live
  disconnect "$over_rdma"
  connect rdma pool 2
  over_rdma=$controller
  forget

  nft 'add table inet lab; add chain inet lab in { type filter hook input priority 0; };
       add rule inet lab in udp dport 4791 drop'
  wait_until state_is "$over_rdma" connecting
  examine roce-dropped
  disconnect "$over_tcp"

  cable pull
  nft delete table inet lab
  examine cable-pulled
  cable plug
  wait_until state_is "$over_rdma" live
  disconnect "$over_rdma"
  examine link-flapped
}

# From the guest's own memory the program starts quickly, and any user may run it.
mkdir /tmp/bin /tmp/lib
cp "$headrace" /tmp/bin/headrace
cp -P "${headrace%/*}"/../lib/libheadrace*.so* /tmp/lib
export LD_LIBRARY_PATH=/tmp/lib
headrace=/tmp/bin/headrace

for drive in $good_drive $worn_drive $bad_drive $lone_drive; do
  echo none >"/sys/bus/pci/devices/$drive/driver_override"
done
modprobe -a nvme nvmet-rdma nvmet-tcp nvme-rdma nvme-tcp loop ext4 nfsd rpcrdma nfsv4
setpci -s $root_port ECAP_ACS+6.w=0

drives
platform
objects
transports
slowdowns
traffic
outages
