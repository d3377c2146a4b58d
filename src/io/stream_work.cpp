#include "io/stream_work.hpp"

#include <algorithm>

#include "io/batch.hpp"
#include "io/peer_transfer.hpp"
#include "io/unpacker.hpp"

namespace headrace::io {
namespace {

class RangeWork final : public StreamWork {
 public:
  RangeWork(Runtime& runtime, StreamRequest request, DeviceState& device_state,
            std::unique_ptr<StreamPeerTransfer> peer_transfer)
      : runtime_(runtime),
        request_(std::move(request)),
        device_state_(device_state),
        options_(request_.options, runtime.settings()),
        checksums_(options_.checksum ? std::make_unique<RangeChecksums>(1) : nullptr),
        peer_transfer_(std::move(peer_transfer)) {
    options_.has_spinning_waiter = true;  // Whoever synchronises with the stream.
  }

  Needs needs() const override {
    return {request_.direction, device_state_.device, request_.buffer_bytes,
            os::OpenFile::of(request_.file)->facts().stall_key, request_.file.storage() != nullptr};
  }

  Status prepare_for_graph() override {
    if (peer_transfer_ && options_.peer == PeerPolicy::require) {
      return not_by_peer({Errc::unsupported, "NVIDIA's library cannot be captured into a graph", EOPNOTSUPP});
    }
    peer_transfer_.reset();
    return {};
  }

  StreamPeerTransfer* peer_transfer() const override { return peer_transfer_.get(); }

  /// Asks the program for the extent, and passes it on to the peer transfer if there is one.
  void resolve_extent() noexcept override {
    outcome_ = Receipt(device_state_.device);
    job_ = request_.whole();
    job_.outcome = &outcome_;
    job_.checksums = checksums_.get();
    try {
      take_extent();
    } catch (const std::bad_alloc&) {
      outcome_ = out_of_memory();
    } catch (...) {
      job_.fail({Errc::invalid_argument, "extent threw", EINVAL});  // Short enough to need no allocation.
    }
    if (peer_transfer_) peer_transfer_->resolve_extent(job_, options_);
  }

  Result<Receipt> run(const TransferPath* gpu_path) override {
    stats::Call call = device_state_.begin_call(request_.direction, options_.live_stats);
    if (!peer_transfer_) resolve_extent();
    HostMover on_host;
    try {
      transfer({device_state_.device, device_state_.node, gpu_path != nullptr ? gpu_path->ring : runtime_.host_ring(),
                gpu_path != nullptr ? gpu_path->mover : on_host, call});
    } catch (const std::bad_alloc&) {
      outcome_ = out_of_memory();
    }
    if (checksums_) checksums_->finish(0, outcome_);
    DeviceState::CallEnd(device_state_, call).add(job_.file, outcome_);
    return std::move(outcome_);
  }

 private:
  void take_extent() {
    const Extent extent = request_.extent();
    const size_t buffer_offset = std::min(extent.buffer_offset, request_.buffer_bytes);
    job_.offset = extent.file_offset;
    job_.memory += buffer_offset;
    job_.size_bytes = extent.size;
    if (extent.size > request_.buffer_bytes - buffer_offset) {
      const std::string cause = "from its byte " + std::to_string(extent.buffer_offset) + " on, a buffer of " +
                                std::to_string(request_.buffer_bytes) + " bytes is too small";
      return job_.fail({Errc::buffer_too_small, cause, EFAULT});
    }
    if (const Status sound = check_request(job_); !sound) return job_.fail(sound.error());
    if (const std::optional<Errc> why = options_.stop.check()) return job_.fail(stop_error(*why));
    if (checksums_ && !checksums_->available()) return job_.fail(checksums_->available().error());
    measure_files({&job_, 1});
  }

  void transfer(const TransferPath& path) {
    if (peer_transfer_) return peer_transfer_->finish(job_, path, options_);
    if (job_.file->storage() == nullptr || !job_.unfinished()) return run_transfer({&job_, 1}, path, options_);

    StorageWork work{job_.file, {{job_.offset, job_.size_bytes, job_.memory, 0, job_.size_bytes}}};
    Unpacker unpacker(runtime_, device_state_.device, options_);
    run_storage_requests(
        {.direction = job_.direction,
         .options = options_,
         .outcomes = {&outcome_, 1},
         .group_of = [](const Segment&) { return size_t{0}; },
         .run_job = [&](size_t, Job& job, const TransferOptions& options) { run_transfer({&job, 1}, path, options); },
         .on_stream = true,
         .checksums = checksums_.get(),
         .unpacker = &unpacker},
        {&work, 1});
  }

  Runtime& runtime_;
  const StreamRequest request_;
  DeviceState& device_state_;
  TransferOptions options_;
  const std::unique_ptr<RangeChecksums> checksums_;  // Null unless the call asks for one.
  std::unique_ptr<StreamPeerTransfer> peer_transfer_;
  Job job_;
  Result<Receipt> outcome_ = Receipt();
};

class BatchWork final : public StreamWork {
 public:
  BatchWork(Runtime& runtime, Direction direction, RangeList list, Options options)
      : list_(std::move(list)),
        options_(std::move(options)),
        batch_(runtime, direction, list_, options_, {.exclusive = true, .runs_later = true, .on_stream = true}),
        needs_{.direction = direction, .stall_key = batch_.stall_key()} {
    batch_.transfer_options().has_spinning_waiter = true;
    const RangeTable& table = RangeTable::of(list_);
    needs_.has_storage = std::ranges::any_of(table.sources, [](const Source& source) {
      const os::OpenFile* file = RangeTable::file_of(source);
      const Name* name = RangeTable::name_of(source);
      return file != nullptr ? file->storage() != nullptr : name != nullptr && !name->is_local;
    });
    for (const ListedRange& range : table.ranges) {
      const uint64_t bytes =
          range.is_plain() ? range.span_bytes : range.page_count * table.layouts[range.layout]->page_bytes;
      needs_.most_bytes =
          std::min(needs_.most_bytes + std::min(bytes, kGiB), kGiB);  // A cap, past which it needs no more slots.
    }
  }

  /// That of its GPU memory, or null if it has none.
  Result<std::shared_ptr<GpuContext>> find_context() {
    std::shared_ptr<GpuContext> found;
    for (size_t group = 0; group < batch_.groups().size(); ++group) {
      const std::shared_ptr<GpuContext>& context = batch_.groups()[group].context;
      if (context && found) return Error{Errc::invalid_argument, "its memory belongs to several CUDA contexts", EINVAL};
      if (context) found = context;
    }
    if (found) needs_.device = found->device_state().device;
    return found;
  }

  Needs needs() const override { return needs_; }

  Status prepare_for_graph() override {
    return Error{Errc::unsupported, "a list cannot be captured into a graph", EOPNOTSUPP};
  }

  Result<Receipt> run(const TransferPath* gpu_path) override {
    batch_.run(gpu_path);
    return total_of(batch_.outcomes());
  }

 private:
  const RangeList list_;
  const Options options_;
  Batch batch_;
  Needs needs_;
};

}  // namespace

std::unique_ptr<StreamWork> make_range_work(Runtime& runtime, StreamRequest request, DeviceState& device_state,
                                            std::unique_ptr<StreamPeerTransfer> peer_transfer) {
  return std::make_unique<RangeWork>(runtime, std::move(request), device_state, std::move(peer_transfer));
}

Result<ListWork> make_list_work(Runtime& runtime, Direction direction, RangeList list, const Options& options) {
  if (options.peer.value_or(runtime.settings().peer) == PeerPolicy::require) {
    return not_by_peer({Errc::unsupported, "a list on a stream is always staged", EOPNOTSUPP});
  }
  Options on_stream = options;
  on_stream.after_events.clear();  // Asking about one is a CUDA call. The stream can wait for them.
  auto work = std::make_unique<BatchWork>(runtime, direction, std::move(list), std::move(on_stream));
  Result<std::shared_ptr<GpuContext>> context = work->find_context();
  if (!context) return context.error();
  return ListWork{std::move(work), *std::move(context)};
}

}  // namespace headrace::io
