# What the scripts share. Source it from bash.
# shellcheck shell=bash
# shellcheck disable=SC2034  # The variables are for the scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(g++ cmake ninja-build pkg-config liburing-dev libfmt-dev libcli11-dev nlohmann-json3-dev libssl-dev
  libspdlog-dev libibverbs-dev librdmacm-dev libcurl4-openssl-dev libpugixml-dev libisal-dev libboost-dev
  prometheus-cpp-dev libnvme-dev libmnl-dev libyaml-cpp-dev libre2-dev libxxhash-dev libhwy-dev ca-certificates)
test_packages=(ccache curl openssl lld libgtest-dev libgmock-dev librapidcheck-dev python3-pytest python3-venv python3-dev
  mount util-linux e2fsprogs xfsprogs btrfs-progs bindfs fuse3 acl attr mandoc zsh fish slurmctld slurmd slurm-client)
# For tests/tools/rdma-vm, and for what the tests do in it.
lab_packages=(qemu-system-x86 busybox-static kmod iproute2 ibverbs-providers ibverbs-utils rdmacm-utils perftest
  nvme-cli nfs-kernel-server nftables pciutils ethtool ibsim-utils libumad2sim0 opensm infiniband-diags
  mdadm dmsetup)
# The sanitizer presets name this version of Clang too.
llvm=22
sanitizer_packages=("clang-$llvm" "libclang-rt-$llvm-dev")
lint_packages=(git shellcheck "clang-format-$llvm" "clang-tidy-$llvm")
packaging_packages=(bubblewrap dpkg-dev file git)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# Installs those of the Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu, so these or their like must be installed already: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo here; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing ${missing[*]}"
  # One broken source fails the update, while the others may still have all that we need.
  "${apt[@]}" update >&2 || say "Some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 || die "could not install ${missing[*]}"
}

# configure PRESET [CMAKE_OPTION...]
configure() { (cd "$root" && cmake --preset "$@"); }

# With its heap on huge pages, Clang takes about 15% less time.
huge_heap=(env GLIBC_TUNABLES=glibc.malloc.hugetlb=1)

# build PRESET [CMAKE_OPTION...]
build() { (cd "$root" && "${huge_heap[@]}" cmake --build --preset "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"); }

# From here on, a build in a clone gets the objects of the same build here. A unity file names its parts by their whole
# paths, so ccache can match two only after preprocessing, which its depend mode leaves out.
share_objects() {
  unset CCACHE_DISABLE
  export CCACHE_BASEDIR=$root CCACHE_NODEPEND=1
}
