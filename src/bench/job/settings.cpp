#include "bench/job/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace headrace::bench {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 60;
constexpr uint64_t kMaxRequestBytes = 64 * kGiB;
constexpr size_t kMaxPathBytes = PATH_MAX - 32;  // Leaves room for "/gdsio.N".

Error bad_value(std::string message) { return {Errc::invalid_argument, std::move(message)}; }

template <typename Field, typename Value>
Status assign(Field& field, const Result<Value>& value) {
  if (!value) return value.error();
  field = static_cast<Field>(*value);
  return {};
}

Result<uint64_t> parse_size_between(std::string_view text, uint64_t least, uint64_t most) {
  Result<uint64_t> bytes = parse_size(text);
  if (!bytes || (*bytes >= least && *bytes <= most)) return bytes;
  return bad_value(fmt::format("'{}' is not from {} to {}", text, format_size(least), format_size(most)));
}

// The place of a name in the list.
Result<uint64_t> parse_choice(std::string_view text, std::initializer_list<std::string_view> names, bool by_number) {
  const auto* const found = std::ranges::find(names, normalise(text));
  if (found != names.end()) return static_cast<uint64_t>(found - names.begin());
  if (Result<uint64_t> number = parse_between(text, 0, names.size() - 1); number && by_number) return number;
  return bad_value(fmt::format("'{}' is none of {}{}", text, fmt::join(names, ", "),
                               by_number ? fmt::format(", or 0 to {}", names.size() - 1) : ""));
}

Result<SizeRange> parse_size_range(std::string_view text) {
  const auto colons = std::ranges::count(text, ':');
  if (colons > 2) return bad_value(fmt::format("'{}' is neither SIZE nor MIN:MAX[:STEP]", text));
  std::array<uint64_t, 3> sizes{};
  std::string_view rest = text;
  for (uint64_t& size : std::span(sizes).first(colons + 1)) {
    if (Status read = assign(size, parse_request_size(take_until(rest, ':'))); !read) return read.error();
  }
  if (colons == 0) return SizeRange{sizes[0], sizes[0]};
  if (sizes[0] > sizes[1]) return bad_value(fmt::format("in '{}' the least size is above the greatest", text));
  return SizeRange{sizes[0], sizes[1], colons == 2 ? sizes[2] : sizes[0]};
}

Result<double> parse_seconds(std::string_view text) {
  const auto time = parse_duration(text, {}, std::chrono::days(1000));
  if (!time) return time.error();
  return std::chrono::duration<double>(*time).count();
}

Status set_target(std::string_view path, Job& job, bool is_folder) {
  if (path.empty()) return bad_value("the path is empty");
  if (path.size() > kMaxPathBytes) return bad_value(fmt::format("the path is longer than {} bytes", kMaxPathBytes));
  job.target = std::string(path);
  job.is_folder = is_folder;
  return {};
}

Status set_operation(std::string_view text, Traffic& traffic, Job& /*job*/) {
  const auto number = parse_choice(text, {"read", "write", "randread", "randwrite"}, true);
  if (!number) return number.error();
  traffic.writes = *number % 2 == 1;
  traffic.random = *number >= 2;
  return {};
}

Status set_cache(std::string_view text, Traffic& traffic, Job& /*job*/) {
  return assign(traffic.asked_cache.emplace(), parse_choice(text, {"cached", "cold", "direct", "as-is"}, false));
}

template <bool Traffic::* Member>
Status set_switch(std::string_view text, Traffic& traffic, Job& /*job*/) {
  return assign(traffic.*Member, parse_switch(text));
}

constexpr auto kAll = Setting::Scope::all;
constexpr auto kJob = Setting::Scope::job;
constexpr auto kTarget = Setting::Scope::target;
using Value = std::string_view;

// clang-format off
constexpr auto kKnownSettings = std::to_array<Setting>({
    {"-f,--file", "filename", "PATH", kTarget, "A file, block device or s3:// object, which a job's threads divide",
     [](Value text, Traffic&, Job& it) { return set_target(text, it, false); }},
    {"-D,--directory", "directory", "PATH", kTarget, "A folder or s3:// prefix, with a file gdsio.N for each thread",
     [](Value text, Traffic&, Job& it) { return set_target(text, it, true); }},
    {"-d,--gpu", "gpu_dev_id", "N", kJob, "The job's GPU, as nvidia-smi numbers it (default: 0)",
     [](Value text, Traffic&, Job& it) { return assign(it.gpu, parse_between(text, 0, 1023)); }},
    {"-n,--numa-node", "numa_node", "N", kJob, "Keep the job's threads on this NUMA node",
     [](Value text, Traffic&, Job& it) { return assign(it.node, parse_between(text, 0, 1023)); }},
    {"-m,--memory", "mem_type", "KIND", kJob, "0 gpu (default), 1 gpu-virtual, 2 pinned, 3 malloc, 4 mmap",
     [](Value text, Traffic&, Job& it) {
       return assign(it.memory, parse_choice(text, {"gpu", "gpu-virtual", "pinned", "malloc", "mmap"}, true));
     }},
    {"-w,--threads", "num_threads", "N", kJob, "The job's threads; with -x 6 or 7, the size of its batches (default: 1)",
     [](Value text, Traffic&, Job& it) { return assign(it.width, parse_between(text, 1, kMaxThreads)); }},
    {"-s,--size", "size", "SIZE", kJob, "Where in each file to stop (default: at its end; for --table, 2g)",
     [](Value text, Traffic&, Job& it) {
       it.size_bytes = 0;
       return assign(it.end_bytes, parse_size_between(text, 1, kMaxFileBytes));
     }},
    {"-o,--offset", "start_offset", "SIZE", kJob, "Where in each file to begin",
     [](Value text, Traffic&, Job& it) { return assign(it.offset_bytes, parse_size_between(text, 0, kMaxFileBytes)); }},
    {"-i,--io-size", "bs", "SIZE", kAll, "The size of a request, or MIN:MAX[:STEP] (default: 1m)",
     [](Value text, Traffic& it, Job&) { return assign(it.request, parse_size_range(text)); }},
    {"-x,--transfer", "xfer_type", "TYPE", kAll, "How the bytes travel, 0 to 7; see below (default: 0)",
     [](Value text, Traffic& it, Job&) {
       return assign(it.transfer, parse_choice(text, {"blocking", "cpu-only", "cpu-gpu", "cpu-async-gpu",
                                                      "cpu-cached-gpu", "stream", "batch", "batch-stream"}, true));
     }},
    {"-I,--operation", "rw", "TYPE", kAll, "0 read (default), 1 write, 2 randread, 3 randwrite", set_operation},
    {"-T,--duration", "runtime", "SECONDS", kAll, "Repeat the work for this long (default: one pass)",
     [](Value text, Traffic& it, Job&) { return assign(it.seconds, parse_seconds(text)); }},
    {"-k,--seed", "random_seed", "N", kAll, "The seed of random offsets",
     [](Value text, Traffic& it, Job&) { return assign(it.seed, parse_between(text, 0, UINT64_MAX)); }},
    {"-a,--alignment", "alignment_size", "SIZE", kAll, "Random offsets are multiples of this (default: 4k)",
     [](Value text, Traffic& it, Job&) { return assign(it.alignment_bytes, parse_request_size(text)); }},
    {"-U,--unaligned", "unaligned_random", "", kAll, "Random offsets are on any byte", set_switch<&Traffic::unaligned>},
    {"-R,--fill-random", "fill_random", "", kAll, "Write random data", set_switch<&Traffic::fill_random>},
    {"-F,--refill", "refill_buffer", "", kAll, "Write new random data in every request", set_switch<&Traffic::refill>},
    {"-V,--verify", "do_verify", "", kAll, "Write a known pattern and read it back, or check that reads bring it",
     set_switch<&Traffic::verify>},
    {"-b,--skip-register", "skip_bufregister", "", kAll, "Do not register buffers with a cuFile library",
     set_switch<&Traffic::skip_registering>},
    {"-p,--peer-access", "enable_nvlinks", "", kAll, "Enable peer access between all GPUs",
     set_switch<&Traffic::peer_access>},
    {"-B,--register-every", "register_every", "N", kAll, "With -b and -x 6 or 7: register every Nth buffer of a batch",
     [](Value text, Traffic& it, Job&) { return assign(it.register_every, parse_between(text, 1, 65536)); }},
    {"--batch-size", "batch_size", "N", kAll, "With -x 6 or 7: each of the -w threads makes batches of this many",
     [](Value text, Traffic& it, Job&) { return assign(it.batch_size, parse_between(text, 1, 65536)); }},
    {"-M,--read-percent", "read_percent", "N", kAll, "With -x 6: this share of each batch reads, whatever -I says",
     [](Value text, Traffic& it, Job&) { return assign(it.read_percent, parse_between(text, 0, 100)); }},
    {"-P,--rdma-url", "rdma_url", "URL", kTarget, "Refused; use an s3:// target",
     [](Value, Traffic&, Job&) -> Status {
       return bad_value("gdsio's own RDMA protocol is not supported; run 'headrace serve', and name an s3:// target");
     }},
    {"--cache", "cache", "STATE", kAll, "direct (O_DIRECT; the default), cached, cold, or as-is (the default of -x 4)",
     set_cache},
});
// clang-format on

}  // namespace

std::span<const Setting> all_settings() { return kKnownSettings; }

Result<uint64_t> parse_between(std::string_view text, uint64_t least, uint64_t most) {
  if (Result<uint64_t> number = parse_count(text); number && *number >= least && *number <= most) return number;
  return bad_value(fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
}

Result<uint64_t> parse_request_size(std::string_view text) { return parse_size_between(text, 1, kMaxRequestBytes); }

}  // namespace headrace::bench
