#include "kv/store.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/stop.hpp"
#include "base/url.hpp"
#include "headrace/units.hpp"
#include "kv/bucket_root.hpp"
#include "kv/folder_root.hpp"
#include "os/descriptor_limit.hpp"
#include "os/sink_file.hpp"
#include "os/thread.hpp"
#include "os/topology.hpp"

namespace headrace::kv {
namespace {

// Each entry of a batch has up to two descriptors. See batch_threads_for().
constexpr uint64_t kMostBatchEntries = 32;
// A load that arrives waits for no more than four such batches of saves to leave the link.
constexpr uint64_t kBatchBytes = 64 * kMiB;
constexpr size_t kLongHeadKeys = 64;
constexpr size_t kMostKnownDamaged = 65536;

Result<std::string> resolve_root(const std::string& root) {
  if (root.empty() || root.find('\0') != std::string::npos) {
    return Error{Errc::invalid_argument, "the root must be a folder or an s3:// prefix"};
  }
  if (const Url url(root); is_url(root)) {
    if (url.is_http()) return Error{Errc::invalid_argument, url.printable() + " is no folder and no s3:// prefix"};
    return root.ends_with('/') ? root : root + '/';
  }
  std::error_code error;
  std::string path = std::filesystem::absolute(root, error);
  if (error) return Error::from_errno(error.value(), "cannot find " + root);
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

/// A device that has some of the arrays, and one of their bytes there.
struct ArrayHome {
  Device device;
  const void* byte = nullptr;
};

Result<std::vector<ArrayHome>> devices_of(const Engine& engine, std::span<const Array> arrays) {
  std::vector<ArrayHome> found;
  for (const Array& array : arrays) {
    if (std::ranges::count(array.dimensions, 0, &Dimension::count) != 0) continue;
    const Result<Location> location = engine.locate(array.data, 1);
    if (!location) return location.error();
    if (std::ranges::count(found, location->device, &ArrayHome::device) == 0)
      found.push_back({location->device, array.data});
  }
  return found;
}

std::unique_ptr<Root> make_root(const Setup& setup, PagePacker& packer, Counters& counters) {
  if (setup.bucket) return std::make_unique<BucketRoot>(setup.bucket, setup.root, setup.pages, packer);
  return std::make_unique<FolderRoot>(setup.root, setup.is_sticky, setup.capacity_bytes, setup.pages, packer, counters);
}

BatchThreads batch_threads_of(const Setup& setup) {
  if (setup.bucket) return {};
  const unsigned chosen = setup.pages.engine().settings().threads;
  return batch_threads_for(chosen != 0 ? chosen : os::allowed_cpus().size(), os::descriptor_limit());
}

/// Whether the failure is the entry's own, and would come again. A bad sector is one, and a server's bad moment is not.
bool is_damage(const Error& error, const File& file) {
  return is_checksum_mismatch(error) ||
         (error.code == Errc::io_error && error.system_error == EIO && file.storage() == nullptr);
}

}  // namespace

Result<Setup> Setup::of(Engine engine, const std::string& root, std::span<const Array> arrays, size_t dimension,
                        const KVOptions& options) {
  const Result<PageLayout> layout = PageLayout::of(arrays, dimension);
  const Result<Format> format = layout ? Format::of(arrays, dimension, layout->page_bytes(), options) : layout.error();
  if (!format) return format.error();
  const Result<std::vector<ArrayHome>> devices = devices_of(engine, arrays);
  const Result<std::string> resolved = devices ? resolve_root(root) : devices.error();
  if (!resolved) return resolved.error();
  if (options.packing != Element::opaque && devices->size() > 1) {
    return Error{Errc::invalid_argument, "to be packed, the arrays must all be on one device"};
  }

  Setup setup{.pages = PageIo(std::move(engine), *layout, *format),
              .root = *resolved,
              .capacity_bytes = options.capacity_bytes,
              .verify = options.verify,
              .packing = options.packing,
              .device = devices->empty() ? Device::cpu() : devices->front().device};
  for (const auto& [device, byte] : *devices) {
    if (device.is_gpu()) setup.gpu_bytes.push_back(byte);
  }
  if (is_url(root)) {
    const Result<std::shared_ptr<Backend>> backend = options.backend ? options.backend : Backend::of(root);
    if (!backend) return backend.error();
    setup.bucket = *backend;
    return setup;
  }
  const Result<bool> is_sticky = FolderRoot::prepare(setup.root, *format, options.capacity_bytes);
  if (!is_sticky) return is_sticky.error();
  setup.is_sticky = *is_sticky;
  return setup;
}

Store::Store(const Setup& setup)
    : setup_(setup),
      counters_(std::make_shared<Counters>(setup.pages.engine().settings().live_stats)),
      packer_(setup.pages, setup.packing, setup.device),
      root_(make_root(setup, packer_, *counters_)),
      scheduler_(batch_threads_of(setup), [this](Job& job, const Job::Batch& batch) { run(job, batch); }) {}

Result<std::string> Store::path_of(std::string_view key) const {
  if (const Status sound = format().check_key(key); !sound) return sound.error();
  return root_->path_of(format().name_of(key));
}

Status Store::check_keys(std::span<const std::string> keys) const {
  for (const std::string& key : keys) {
    if (Status sound = format().check_key(key); !sound) return sound;
  }
  return {};
}

Status Store::check_ids(Direction direction, size_t key_count, std::span<const uint64_t> ids) const {
  const uint32_t each = format().pages_per_entry();
  if (ids.size() != key_count * each) {
    const std::string rule = each == 1 ? "" : fmt::format(", and each key takes {}", each);
    return Error{Errc::invalid_argument, fmt::format("there are {} keys but {} ids{}", key_count, ids.size(), rule)};
  }
  std::vector<uint64_t> moved(ids.begin(), ids.end());
  std::erase(moved, KVStore::kNoPage);
  RangeList list;
  const Status added =
      list.add_pages(list.add_source(File()), std::vector<uint64_t>(moved.size()), setup_.pages.layout(), moved);
  return added && direction == Direction::read ? list.check_no_overlap() : added;
}

/// Only a transfer that this thread starts can follow its default stream, so this copies a byte to nowhere.
Operation Store::start_fence(const Options& options) const {
  const File sink = os::sink_file("the default stream's fence");
  std::vector<WriteRange> ranges;
  ranges.reserve(setup_.gpu_bytes.size());
  for (const void* byte : setup_.gpu_bytes) ranges.push_back({sink, ranges.size(), {byte, 1}});
  return setup_.pages.engine().start_write(
      ranges, {.deadline = options.deadline, .stop = options.stop, .peer = PeerPolicy::off, .live_stats = false});
}

Job::Request Store::plan(Direction direction, std::vector<std::string> keys, std::vector<uint64_t> ids) {
  const bool saves = direction == Direction::write;
  const size_t each = format().pages_per_entry();
  std::vector<std::string> head = saves ? prefixes_.head_of(keys) : std::vector<std::string>();
  keys.insert(keys.begin(), std::make_move_iterator(head.begin()), std::make_move_iterator(head.end()));
  ids.insert(ids.begin(), head.size() * each, KVStore::kNoPage);
  const size_t head_keys =
      (std::ranges::find_if(ids, [](uint64_t id) { return id != KVStore::kNoPage; }) - ids.begin()) / each;
  const size_t tail_keys = keys.size() - head_keys;

  // Marking a long head for each of many short saves would cost the square of its length. So those continue the last
  // save's stamps downwards, which makes them look a few seconds older than they are.
  const bool is_short_step = saves && tail_keys != 0 && head_keys > kLongHeadKeys + 4 * tail_keys;
  const std::optional<Stamp> last = is_short_step ? prefixes_.fresh_stamp_of(keys[head_keys - 1]) : std::nullopt;
  const Stamp first_stamp = last ? *last + static_cast<Stamp>(head_keys - 1) : take_stamps(keys.size());
  if (saves && tail_keys != 0) prefixes_.note_save(keys.back(), first_stamp - static_cast<Stamp>(keys.size() - 1));
  return {.direction = direction,
          .keys = std::move(keys),
          .ids = std::move(ids),
          .implied_keys = head.size(),
          .batch_keys = std::clamp<uint64_t>(kBatchBytes / format().payload_bytes(), 1, kMostBatchEntries),
          .head_keys = head_keys,
          .marks_head = !last,
          .first_stamp = first_stamp};
}

Result<Operation> Store::start(Direction direction, std::vector<std::string> keys, std::vector<uint64_t> ids,
                               const Options& options) {
  if (const Status sound = check_keys(keys); !sound) return sound.error();
  if (const Status sound = check_ids(direction, keys.size(), ids); !sound) return sound.error();

  const auto job =
      std::make_shared<Job>(plan(direction, std::move(keys), std::move(ids)), options, scheduler_.closing(), counters_);
  if (job->request().keys.empty()) return Operation(job);
  if (options.after_default_stream && !setup_.gpu_bytes.empty()) job->begin_after(start_fence(job->options()));
  scheduler_.submit(job);
  return Operation(job);
}

Entry Store::entry_for(std::string_view key) {
  Entry entry{.key = key, .name = format().name_of(key), .size_bytes = format().entry_bytes(key)};
  const MutexLock lock(mutex_);
  entry.is_known_damaged = !known_damaged_.empty() && known_damaged_.contains(entry.name);
  return entry;
}

void Store::set_known_damaged(const std::string& name, bool is_damaged) {
  const MutexLock lock(mutex_);
  if (!is_damaged) {
    known_damaged_.erase(name);
    return;
  }
  if (known_damaged_.size() == kMostKnownDamaged) known_damaged_.erase(known_damaged_.begin());
  known_damaged_.insert(name);
}

Result<bool> Store::holds(const Entry& entry, const StopCondition& stop) const {
  return entry.is_known_damaged ? false : root_->holds(entry, stop);
}

Result<size_t> Store::lookup(std::span<const std::string> keys, const StopCondition& stop) {
  if (const Status sound = check_keys(keys); !sound) return sound.error();
  size_t held = 0;
  // Most lookups miss at once, so the first key is asked about alone.
  for (size_t window = 1; held < keys.size(); window = root_->parallel_requests()) {
    if (const std::optional<Errc> why = stop.check()) return stop_error(*why);
    std::vector<Result<bool>> answers(std::min(window, keys.size() - held), false);
    os::parallel_for(answers.size(), root_->parallel_requests(),
                     [&](size_t index) { answers[index] = holds(entry_for(keys[held + index]), stop); });
    const auto miss = std::ranges::find_if(answers, [](const Result<bool>& answer) { return !answer || !*answer; });
    held += miss - answers.begin();
    if (miss == answers.end()) continue;
    if (!*miss) return miss->error();
    break;
  }
  counters_->add(&stats::KVCounters::hits, held);
  counters_->add(&stats::KVCounters::misses, keys.size() - held);
  if (!setup_.bucket) prefixes_.note_lookup(keys, held);
  return held;
}

void Store::run(Job& job, const Job::Batch& batch) {
  const Job::Request& request = job.request();
  const size_t each = format().pages_per_entry();
  const size_t first = request.marks_head ? batch.first : std::max(batch.first, request.head_keys);
  std::vector<Entry> entries;
  for (size_t key = first; key < batch.first + batch.count; ++key) {
    Entry& entry = entries.emplace_back(entry_for(request.keys[key]));
    entry.ids = std::span(request.ids).subspan(key * each, each);
    entry.stamp = job.stamp_of(key);
    root_->mark_used(entry);
  }
  request.direction == Direction::read ? load(entries, job.options()) : save(entries, job.options());
  for (size_t key = first; Entry& entry : entries) {
    if (entry.outcome && entry.outcome->bytes() != 0) counters_->add_entry(request.direction, entry.outcome->bytes());
    job.outcome_of(key++) = std::move(entry.outcome);
  }
}

void Store::load(std::span<Entry> entries, const Options& options) {
  const StopCondition stop = stop_of(options);
  std::vector<PageIo::Opened> opened(entries.size());
  os::parallel_for(entries.size(), root_->parallel_requests(), [&](size_t index) {
    Entry& entry = entries[index];
    const Result<File> file = entry.has_pages() ? root_->open(entry, stop) : File();
    if (file) opened[index] = {&entry, *file};
    if (!file) entry.outcome = file.error();
  });
  std::erase_if(opened, [](const PageIo::Opened& one) { return !one.file; });
  setup_.pages.read(opened, setup_.verify, options);

  for (const auto& [entry, file] : opened) {
    if (entry->outcome || !is_damage(entry->outcome.error(), file)) continue;
    set_known_damaged(entry->name, !root_->discard(*entry, file, stop));
    counters_->add(&stats::KVCounters::lost, 1);
  }
  const auto is_gone = [](const Entry& entry) {
    return !entry.outcome && entry.outcome.error().code == Errc::not_found;
  };
  counters_->add(&stats::KVCounters::lost, std::ranges::count_if(entries, is_gone));
}

void Store::save(std::span<Entry> entries, const Options& options) {
  std::vector<Entry*> missing(entries.size());
  os::parallel_for(entries.size(), root_->parallel_requests(), [&](size_t index) {
    Entry& entry = entries[index];
    const Result<bool> held = entry.has_pages() ? holds(entry, stop_of(options)) : true;
    if (!held) entry.outcome = held.error();
    if (held && !*held) missing[index] = &entry;
  });
  std::erase(missing, nullptr);
  if (std::ranges::any_of(entries, &Entry::has_pages)) root_->save(missing, options);

  for (const Entry* entry : missing) {
    if (!entry->outcome && was_dropped(entry->outcome.error())) counters_->add(&stats::KVCounters::dropped, 1);
    if (entry->is_known_damaged && entry->outcome && entry->outcome->bytes() != 0)
      set_known_damaged(entry->name, false);
  }
}

}  // namespace headrace::kv
