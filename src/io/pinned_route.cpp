#include "io/pinned_route.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/align.hpp"
#include "io/gpu_decoder.hpp"
#include "os/file_version.hpp"
#include "os/memory_room.hpp"

namespace headrace::io {
namespace {

// The pinner takes 260 MiB of GPU memory, and twice that for a moment. A GPU with less than this to spare keeps it.
constexpr uint64_t kLeastFreeGpuBytes = 8 * kGiB;

constexpr std::chrono::minutes kRetryAfterRefusal(1);

/// A window of a file that is mapped and pinned for as long as this lives.
class PinnedPages {
 public:
  PinnedPages(gpu::Pinner& pinner, staging::Budget& budget) : pinner_(pinner), budget_(budget) {}
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  ~PinnedPages() {
    if (pinned_) pinner_.unpin(mapping_.data());
    budget_.give_back(budget_bytes_);
  }

  /// Only a failure of the driver is Errc::gpu_error.
  Status pin(const PinWindow& window) {
    offset_ = align_down(window.begin(), os::page_bytes());
    const uint64_t size_bytes = align_up(window.end(), os::page_bytes()) - offset_;
    if (!budget_.take(size_bytes, staging::Budget::Need::for_speed)) return out_of_memory();
    budget_bytes_ = size_bytes;
    Result<os::Mapping> mapping = os::Mapping::of_cached_file(window.file().buffered_descriptor(), offset_, size_bytes);
    if (!mapping) return mapping.error();
    mapping_ = std::move(*mapping);
    Status status = pinner_.pin_read_only(mapping_.data(), size_bytes);
    pinned_ = status.ok();
    return status;
  }

  std::byte* at(uint64_t file_offset) const { return mapping_.data() + (file_offset - offset_); }

 private:
  gpu::Pinner& pinner_;
  staging::Budget& budget_;
  uint64_t budget_bytes_ = 0;
  uint64_t offset_ = 0;
  os::Mapping mapping_;
  bool pinned_ = false;
};

bool is_shorter_than(const os::OpenFile& file, uint64_t bytes) {
  const Result<uint64_t> size = file.size();
  return !size || *size < bytes;
}

}  // namespace

/// The windows of one transfer that are on their way to the GPU.
class PinnedRoute::Pipeline {
 public:
  Pipeline(PinnedRoute& route, const TransferPath& path, const TransferOptions& options)
      : route_(route), path_(path), options_(options) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    // Only if an exception is passing through. Nothing may be unpinned while it is being copied.
    if (!in_flight_.empty()) std::ignore = route_.session_.synchronize(route_.stream_);
  }

  /// Sends a window, and marks it as not worth pinning if it turns out that it must be staged.
  void send(PinWindow& window) {
    if (in_flight_.size() == route_.events_.size()) retire_oldest();
    InFlight& sent = in_flight_.emplace_back(window, route_, route_.events_[count_++ % route_.events_.size()]);
    Status status = sent.version ? sent.pages.pin(window) : sent.version.error();
    // A file that has shrunk explains a refusal. Any other will come again.
    if (!status && status.error().code == Errc::gpu_error && !is_shorter_than(window.file(), window.end())) {
      route_.shared_.refused_until = Clock::now() + kRetryAfterRefusal;
    }
    if (status) status = start_copies(sent);
    if (status) return;
    std::ignore = route_.session_.synchronize(route_.stream_);
    in_flight_.pop_back();
    drain();
    window.worth_pinning = false;
  }

  void drain() {
    while (!in_flight_.empty()) retire_oldest();
  }

  /// Whether a file is being written, so that more windows would only be sent in vain.
  bool has_met_change() const { return has_met_change_; }
  uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  struct InFlight {
    InFlight(PinWindow& sent, PinnedRoute& route, gpu::Event event)
        : window(sent),
          version(os::FileVersion::of(sent.file().primary_descriptor(), "")),
          pages(*route.shared_.pinner, route.budget_),
          copied(event) {}

    PinWindow& window;
    Result<os::FileVersion> version;  // From before the pin.
    PinnedPages pages;
    gpu::Event copied;
  };

  Status start_copies(const InFlight& sent) {
    const Status queued =
        sent.window.pieces.front().job->tiles != nullptr ? send_to_decoder(sent) : copy_in_place(sent);
    return queued ? route_.session_.record(sent.copied, route_.stream_) : queued;
  }

  Status copy_in_place(const InFlight& sent) {
    copies_.clear();
    for (const auto& [job, begin, end] : sent.window.pieces) {
      copies_.push_back({job->memory + (begin - job->offset), sent.pages.at(begin), end - begin});
    }
    return route_.session_.copy_batch(Direction::read, copies_, route_.stream_);
  }

  Status send_to_decoder(const InFlight& sent) const {
    std::vector<GpuDecoder::Arrival> arrivals;
    arrivals.reserve(sent.window.pieces.size());
    for (const auto& [job, begin, end] : sent.window.pieces) arrivals.push_back({job->tiles, sent.pages.at(begin)});
    return arrivals.front().run->decoder->send(arrivals, route_.stream_);
  }

  /// If the call asks for checksums. All or none of the window's are added, since it is staged again after a failure.
  bool add_checksums(const PinWindow& window) const {
    if (!options_.checksum) return true;
    std::vector<ConstBuffer> pieces;
    pieces.reserve(window.pieces.size());
    for (const auto& [job, begin, end] : window.pieces)
      pieces.emplace_back(job->memory + (begin - job->offset), end - begin);
    const std::optional<std::vector<uint64_t>> crcs = path_.codec->crcs_of(kGzipPolynomial, pieces);
    if (!crcs) return false;
    for (size_t index = 0; const auto& [job, begin, end] : window.pieces) job->add_crc(end, (*crcs)[index++]);
    return true;
  }

  bool await_copies(gpu::Event copied) const {
    for (os::Spinner spinner(std::chrono::microseconds(50));; spinner.spin_or_nap()) {
      const Result<bool> happened = route_.session_.has_happened(copied);
      if (!happened || *happened) return happened.ok();
    }
  }

  /// A truncation puts zeros in the file's last page, pinned or not, and the file may have grown again since. So the
  /// window of a file that has changed is read again by staging. That also finds the cause of any other failure.
  void retire_oldest() {
    const InFlight& oldest = in_flight_.front();
    PinWindow& window = oldest.window;
    const bool arrived = await_copies(oldest.copied);
    const bool is_intact = oldest.version->check_unchanged(window.file().primary_descriptor(), "") &&
                           !is_shorter_than(window.file(), window.end());
    has_met_change_ = has_met_change_ || !is_intact;
    window.worth_pinning = arrived && is_intact && add_checksums(window);
    in_flight_.pop_front();
    if (!window.worth_pinning) return;
    for (const auto& [job, begin, end] : window.pieces) {
      if (job->failed()) continue;  // Its decoder has found damage.
      job->credit(begin, {Route::cached, Reason::page_cache_pinned, Queue::mapping, end - begin});
    }
    sent_bytes_ += window.wanted_bytes;
    options_.progress.add(window.wanted_bytes);
    path_.call.advance(window.wanted_bytes);
  }

  PinnedRoute& route_;
  const TransferPath& path_;
  const TransferOptions& options_;
  std::deque<InFlight> in_flight_;
  std::vector<gpu::Piece> copies_;
  size_t count_ = 0;
  uint64_t sent_bytes_ = 0;
  bool has_met_change_ = false;
};

PinnedRoute::PinnedRoute(gpu::Session& session, DeviceState& device_state)
    : session_(session),
      budget_(device_state.budget),
      node_(device_state.node),
      window_bytes_(std::min(node_.machine().geometry.pin_window_bytes, budget_.limit_bytes() / 4)),
      shared_(device_state.pin_state) {}

/// Slots have the first claim on pinned memory. A window may straddle one page more than its length.
uint64_t PinnedRoute::window_that_fits() const {
  const uint64_t half = align_down(budget_.room_for_speed_bytes() / 2, os::page_bytes());
  return std::min(window_bytes_, half - std::min(half, os::page_bytes()));
}

bool PinnedRoute::may_serve(std::span<const Job> jobs, const TransferOptions& options) const {
  return jobs.front().direction == Direction::read && options.policy != CachePolicy::bypass &&
         node_.settings().pin_cache != PinPolicy::off && bytes_to_move(jobs) >= 2 * window_bytes_;
}

bool PinnedRoute::is_cached(const PinWindow& window) const {
  const Job& job = *window.pieces.front().job;
  os::OpenFile& file = window.file();
  if (job.callbacks() != nullptr || job.peer_refused || file.opened_direct() || !file.facts().write_locked)
    return false;
  const uint64_t step = node_.machine().geometry.slot_bytes;
  for (uint64_t offset = window.begin(); offset < window.end(); offset += step) {
    if (file.residency(offset, std::min(step, window.end() - offset)) != os::Residency::cached) return false;
  }
  return true;
}

Status PinnedRoute::set_up() {
  if (Status made = gpu::ensure(stream_, session_, &gpu::Session::make_stream); !made) return made;
  for (gpu::Event& event : events_) {
    if (Status made = gpu::ensure(event, session_, &gpu::Session::make_event); !made) return made;
  }
  if (shared_.pinner) return {};
  Result<std::unique_ptr<gpu::Pinner>> pinner = session_.make_pinner(is_forced() ? 0 : kLeastFreeGpuBytes);
  if (!pinner) return pinner.error();
  shared_.pinner = std::move(*pinner);
  return {};
}

bool PinnedRoute::get_ready(uint64_t bytes) {
  // Pinned pages cannot be reclaimed, so they must be a small part of what the machine or the cgroup has left.
  if (bytes == 0 || os::memory_room().bytes < 8 * window_bytes_) return false;
  if (!shared_.pinner && !is_forced() && !shared_.estimate.repays_set_up(bytes, Clock::now())) return false;
  if (set_up()) return true;
  shared_.refused_until = Clock::now() + kRetryAfterRefusal;
  return false;
}

void PinnedRoute::stage_and_time(std::span<Job> jobs, const TransferPath& path, const TransferOptions& options) {
  const bool began_alone = node_.is_idle();
  const Deadline begin = Clock::now();
  run_transfer(jobs, path, options);

  // The time says nothing of the cores if a disk had a part in it, or other transfers, or a crowd of small pieces.
  const auto came_from_cache = [](const Job& job) {
    return !job.failed() && job.segments.empty() && (*job.outcome)->legs().size() <= 1 &&
           ((*job.outcome)->reason() == Reason::in_page_cache || (*job.outcome)->reason() == Reason::small_read);
  };
  const uint64_t bytes = bytes_to_move(jobs);
  if (began_alone && node_.is_idle() && bytes / jobs.size() >= node_.machine().geometry.small_read_bytes &&
      std::ranges::all_of(jobs, came_from_cache)) {
    shared_.estimate.record(PinEstimate::Way::staged, bytes, begin, Clock::now());
  }
}

void PinnedRoute::run(std::span<Job> jobs, const TransferPath& path, const TransferOptions& options) {
  const TransferPath staged{path.device, path.node, path.ring, path.mover, path.call};
  std::unique_lock in_use(shared_.in_use, std::try_to_lock);
  if (!in_use) return run_transfer(jobs, staged, options);
  if (const Deadline now = Clock::now();
      now < shared_.refused_until || !(is_forced() || shared_.estimate.favours_pinning(now))) {
    return stage_and_time(jobs, staged, options);
  }

  const uint64_t window_bytes = window_that_fits();
  if (window_bytes < window_bytes_ / 4) return stage_and_time(jobs, staged, options);
  std::vector<PinWindow> windows = plan_pin_windows(jobs, window_bytes);
  uint64_t pinnable_bytes = 0;
  for (PinWindow& window : windows) {
    window.worth_pinning = window.worth_pinning && is_cached(window);
    pinnable_bytes += window.worth_pinning ? window.wanted_bytes : 0;
  }
  // Only the GPU can checksum these bytes: if we read the mapping, a truncation would raise SIGBUS.
  const auto can_checksum = [&] { return !options.checksum || path.codec->runs_promptly(); };
  if (!get_ready(pinnable_bytes) || !can_checksum()) return stage_and_time(jobs, staged, options);

  const Deadline begin = Clock::now();
  Pipeline pipeline(*this, path, options);
  for (PinWindow& window : windows) {
    window.worth_pinning = window.worth_pinning && begin >= shared_.refused_until && !pipeline.has_met_change() &&
                           !options.stop.check() && !window.pieces.front().job->failed() && can_checksum();
    if (window.worth_pinning) pipeline.send(window);
  }
  pipeline.drain();
  if (pipeline.sent_bytes() >= 2 * window_bytes_) {
    shared_.estimate.record(PinEstimate::Way::pinned, pipeline.sent_bytes(), begin, Clock::now());
  }
  in_use.unlock();

  std::deque<Part> rest;
  for (const PinWindow& window : windows) {
    if (window.worth_pinning) continue;
    for (const auto& [job, from, until] : window.pieces) rest.emplace_back(*job, from, until);
  }
  run_parts(rest, staged, options);
}

}  // namespace headrace::io
