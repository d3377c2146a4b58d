# For faults.sh: slows storage in one way after another, while it stays whole.
# shellcheck shell=bash
# shellcheck disable=SC2154  # faults.sh and lab.sh have $good_drive and $server.

workers=() loops=()

# start_dd CGROUP FROM TO OPERAND...: it runs until stop_workers, and the scene goes on once it has opened its files.
start_dd() {
  (
    echo $BASHPID >"/sys/fs/cgroup/$1/cgroup.procs"
    exec dd if="$2" of="$3" bs=4k status=none "${@:4}"
  ) &
  workers+=($!)
  wait_until test /proc/$!/fd/1 -ef "$3"
}

stop_workers() {
  kill "${workers[@]}"
  wait "${workers[@]}" || true
  workers=()
}

# examine_slowed NAME RULE [PATH]. When the host starves the guest, every device in it is slow for that second, and the
# doctor rightly says so. So a scene has four tries. test_guest.py judges the last.
examine_slowed() {
  for _ in 1 2 3 4; do
    interval=1 examine "slow-$1" "${@:3}"
    if grep -qP "\"ranking\":\[((?!\"rule\").)*\"reached\":true,\"rule\":\"$2\"" "slow-$1.json"; then break; fi
  done
}

# delay MEMBER MILLISECONDS
delay() {
  dmsetup reload "member$1" --table "0 131072 delay ${loops[$1]} 0 $2"
  dmsetup resume --noudevsync "member$1"
}

# A mirror of two mapped devices, a cgroup with no limits, an NFS mount of /mnt on the good drive, and a bond.
set_up_for_slowdowns() {
  local member
  modprobe -a dm-delay raid1 virtio_net
  for member in 0 1; do
    truncate -s 64M /tmp/member$member
    loops+=("$(losetup --find --show /tmp/member$member)")
    dmsetup create --noudevsync member$member --table "0 131072 linear ${loops[member]} 0"
  done
  mdadm --create /dev/md0 --quiet --run --assume-clean --level 1 --bitmap none --raid-devices 2 /dev/dm-0 /dev/dm-1

  mount -t cgroup2 none /sys/fs/cgroup
  echo "+cpu +io" >/sys/fs/cgroup/cgroup.subtree_control
  mkdir /sys/fs/cgroup/job

  truncate -s 1T /mnt/sparse
  sync /mnt/sparse
  mount -t nfs -o vers=4.2,proto=tcp "$server":/ /tmp/nfs

  # eth0 and eth1 are on a hub of QEMU's that leads nowhere, and state any speed that they are given.
  ethtool -s eth0 speed 1 duplex full
  ethtool -s eth1 speed 1 duplex full
  modprobe bonding max_bonds=0
  ip -batch - <<NET
link add bond0 type bond mode active-backup miimon 100
link set eth0 master bond0
link set eth1 master bond0
address add 198.51.100.1/24 dev bond0
link set bond0 up
neighbour add 198.51.100.2 lladdr 02:00:00:00:00:99 dev bond0
NET
  wait_until holds /sys/class/net/bond0/bonding/active_slave eth0
}

slow_raid() {
  echo "$(</sys/block/md0/dev) riops=10" >/sys/fs/cgroup/job/io.max
  start_dd job /dev/md0 /dev/null iflag=direct
  examine_slowed io-limit cgroup.io-limit /dev/md0
  stop_workers

  # A mirror writes to both members, and waits for the slower.
  delay 1 400
  for _ in 1 2 3; do start_dd . /dev/zero /dev/md0 oflag=direct; done
  examine_slowed raid-member disk.slow /dev/md0
  delay 0 400
  examine_slowed disks disk.saturated /dev/md0
  stop_workers

  # The scrub keeps the slow members busy, and must rank above them.
  echo 100 >/sys/block/md0/md/sync_speed_max
  echo repair >/sys/block/md0/md/sync_action
  wait_until holds /sys/block/md0/md/sync_completed '* / *'
  examine_slowed raid-scrub raid.syncing /dev/md0
  mdadm --stop --quiet /dev/md0
  dmsetup remove --noudevsync member0 member1
  losetup --detach "${loops[@]}"
}

slow_drive() {
  local threshold=(/sys/bus/pci/devices/"$good_drive"/nvme/nvme*/hwmon*/temp1_max) usual
  start_dd job /mnt/sparse /dev/null iflag=direct bs=256k
  echo "5000 100000" >/sys/fs/cgroup/job/cpu.max
  examine_slowed cpu-limit cgroup.cpu-limit /mnt/sparse
  echo max >/sys/fs/cgroup/job/cpu.max
  stop_workers

  # QEMU's drive is always at 50 C, so its threshold comes down instead.
  usual=$(<"${threshold[0]}")
  echo 45000 >"${threshold[0]}"
  examine slow-heat /mnt/sparse
  echo "$usual" >"${threshold[0]}"
}

slow_nfs() {
  start_dd . /tmp/nfs/sparse /dev/null iflag=direct
  tc qdisc add dev sw1 root netem delay 80ms
  examine_slowed nfs nfs.slow /tmp/nfs/sparse
  tc qdisc del dev sw1 root
  stop_workers
  umount /tmp/nfs
  rm /mnt/sparse
}

slow_links() {
  tc qdisc add dev eth0 root tbf rate 1mbit burst 16kb limit 4mb
  dd if=/dev/zero bs=1400 status=none >/dev/udp/198.51.100.2/9 &
  workers+=($!)
  wait_until holds /sys/class/net/eth0/statistics/tx_packets '[1-9][0-9][0-9]*'
  examine_slowed link link.saturated
  stop_workers
  tc qdisc del dev eth0 root

  # A bond reads a member's speed as it joins.
  ip link set eth1 nomaster
  ethtool -s eth1 speed 100 duplex full
  ip link set eth1 master bond0
  wait_until holds /sys/class/net/eth1/bonding_slave/mii_status up
  examine slow-port
  ip link delete bond0
  rmmod virtio_net
}

slowdowns() {
  set_up_for_slowdowns
  interval=1 examine left-alone
  slow_raid
  slow_drive
  slow_nfs
  slow_links
  forget
}
