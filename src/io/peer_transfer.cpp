#include "io/peer_transfer.hpp"

#include <algorithm>

#include "base/align.hpp"
#include "base/text.hpp"
#include "io/gpu_codec.hpp"
#include "io/part.hpp"
#include "io/route.hpp"

namespace headrace::io {
namespace {

// The library cannot be interrupted, so it gets this many bytes, or this many requests, between looks at the deadline.
constexpr uint64_t kRoundBytes = 256 * kMiB;
constexpr size_t kRoundRequests = 128;

bool goes_direct(const Job& job, const TransferOptions& options, const Geometry& geometry) {
  if (is_direct_by_request(*job.file, options)) return true;
  const std::optional<Reason> settled = reason_for(
      {.direction = job.direction, .policy = options.policy, .small = job.size_bytes < geometry.small_read_bytes});
  if (settled) return bypasses_cache(*settled);
  // Whether the start of a range is cached decides for all of it.
  const uint64_t start_bytes = std::min<uint64_t>(job.size_bytes, geometry.slot_bytes);
  return bypasses_cache(reason_for(job.file->residency(job.offset, start_bytes)));
}

/// Runs jobs by the peer route in three steps: the bytes before each aligned range, the aligned ranges, and what is
/// left. The first and last are staged. The steps follow the file's order, so that a file that grows has no holes.
class PeerTransfer {
 public:
  PeerTransfer(const TransferPath& path, const TransferOptions& options, peer::Broker& broker)
      : path_(path), options_(options), broker_(broker) {}

  void run(std::span<Job> jobs) {
    for (Job& job : jobs) {
      if (job.unfinished()) sort(job);
    }
    run_parts(parts_, path_, options_);
    for (std::span<PeerJob> rest = peer_jobs_; !rest.empty();) rest = run_round(rest);
    for (PeerJob& peer_job : peer_jobs_) {
      Job& job = *peer_job.job;
      if (!job.unfinished()) continue;
      parts_.emplace_back(job, peer_job.left.begin, job.offset + job.size_bytes);
      if (peer_job.refused) parts_.back().job.peer_refused = true;
    }
    run_parts(parts_, path_, options_);
  }

 private:
  struct PeerJob {
    Job* job = nullptr;
    peer::Enrolment enrolment;
    AlignedRange left;
    bool refused = false;

    bool pending() const { return left.bytes() != 0 && !refused && job->unfinished(); }
  };

  void sort(Job& job) {
    const uint64_t end = job.offset + job.size_bytes;
    const AlignedRange aligned = aligned_range_of(job);
    const Status served = broker_.check(*job.file, options_.peer);
    if (!served && options_.peer == PeerPolicy::require) return job.fail(not_by_peer(served.error()));
    if (!served || aligned.bytes() == 0 || !goes_direct(job, options_, path_.node.machine().geometry)) {
      parts_.emplace_back(job, job.offset, end);
    } else if (options_.checksum && !path_.codec->runs_promptly()) {
      if (options_.peer == PeerPolicy::require) return job.fail(checksum_not_by_peer());
      parts_.emplace_back(job, job.offset, end);
    } else if (const Result<peer::Enrolment> enrolment = broker_.enrol(*job.file, options_.peer)) {
      parts_.emplace_back(job, job.offset, aligned.begin);
      peer_jobs_.push_back({&job, *enrolment, aligned});
    } else if (options_.peer == PeerPolicy::require) {
      job.fail(not_by_peer(enrolment.error()));
    } else {
      parts_.emplace_back(job, job.offset, end).job.peer_refused = true;
    }
  }

  /// Takes one request from each of the first few, and returns those that may have more.
  std::span<PeerJob> run_round(std::span<PeerJob> rest) {
    if (options_.stop.check()) return {};  // The last step fails the jobs.
    std::vector<peer::VendorRequest> requests;
    std::vector<PeerJob*> owners;
    uint64_t bytes = 0;
    for (PeerJob& peer_job : rest) {
      if (bytes == kRoundBytes || requests.size() == kRoundRequests) break;
      if (!peer_job.pending()) continue;
      const uint64_t size = bytes == 0 ? std::min(peer_job.left.bytes(), kRoundBytes) : peer_job.left.bytes();
      if (bytes + size > kRoundBytes) break;
      requests.push_back(request_for(peer_job, size));
      owners.push_back(&peer_job);
      bytes += size;
    }
    if (requests.empty()) return {};

    owners.front()->enrolment.vendor->run(owners.front()->job->direction, requests);
    const std::optional<std::vector<uint64_t>> crcs = crcs_of(requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      crcs ? take_result(*owners[i], requests[i], (*crcs)[i]) : leave_for_staging(*owners[i], checksum_not_by_peer());
    }
    return rest.subspan(owners.back() - rest.data());
  }

  /// Zeros if the call asks for none.
  std::optional<std::vector<uint64_t>> crcs_of(std::span<const peer::VendorRequest> requests) const {
    if (!options_.checksum) return std::vector<uint64_t>(requests.size());
    std::vector<ConstBuffer> moved;
    moved.reserve(requests.size());
    for (const peer::VendorRequest& request : requests) {
      moved.emplace_back(static_cast<const std::byte*>(request.base) + request.buffer_offset, request.size_bytes);
    }
    return path_.codec->crcs_of(kGzipPolynomial, moved);
  }

  void leave_for_staging(PeerJob& peer_job, const Error& if_required) const {
    peer_job.refused = true;
    if (options_.peer == PeerPolicy::require) peer_job.job->fail(if_required);
  }

  peer::VendorRequest request_for(const PeerJob& peer_job, uint64_t size_bytes) {
    std::byte* memory = peer_job.job->memory + (peer_job.left.begin - peer_job.job->offset);
    std::byte* base = broker_.base_of(*peer_job.enrolment.vendor, memory, size_bytes);
    return {peer_job.enrolment.file, base, size_bytes, static_cast<off_t>(peer_job.left.begin), memory - base};
  }

  /// Whatever went wrong, staging the request again either works or finds the true cause.
  void take_result(PeerJob& peer_job, const peer::VendorRequest& request, uint64_t crc) {
    Job& job = *peer_job.job;
    if (job.failed()) return;  // Jobs of one range share an outcome, which an earlier request may have failed.
    if (request.result == static_cast<ssize_t>(request.size_bytes)) {
      options_.progress.add(job.credit(peer_job.left.begin, peer_job.enrolment.leg(request.size_bytes)));
      peer_job.left.begin += request.size_bytes;
      if (options_.checksum) job.add_crc(peer_job.left.begin, crc);
      return;
    }
    if (handle_truncation(job, peer_job.enrolment, request)) return;
    leave_for_staging(peer_job, not_by_peer(peer::Broker::note_refusal(*job.file, request.result)));
  }

  const TransferPath& path_;
  const TransferOptions& options_;
  peer::Broker& broker_;
  std::deque<Part> parts_;
  std::vector<PeerJob> peer_jobs_;
};

}  // namespace

AlignedRange aligned_range_of(const Job& job) {
  const uint64_t page = std::max<uint64_t>(job.file->facts().direct.write_bytes, os::page_bytes());
  const uint64_t end = job.offset + job.size_bytes;
  const AlignedRange aligned{align_up(job.offset, page), align_down(end, page)};
  return aligned.begin < aligned.end && job.segments.empty() ? aligned : AlignedRange{end, end};
}

bool is_direct_by_request(const os::OpenFile& file, const TransferOptions& options) {
  const std::optional<Reason> settled = reason_for({.policy = options.policy, .opened_direct = file.opened_direct()});
  return options.peer == PeerPolicy::require || (settled && bypasses_cache(*settled));
}

bool is_for_peer_route(const Job& job, const TransferOptions& options, peer::Broker& broker, const Geometry& geometry) {
  return options.peer == PeerPolicy::require ||
         (broker.check(*job.file, options.peer) && goes_direct(job, options, geometry));
}

bool handle_truncation(Job& job, const peer::Enrolment& enrolment, const peer::VendorRequest& request) {
  if (job.direction != Direction::read || request.result < 0) return false;
  const uint64_t end = request.file_offset + request.result;
  const Result<uint64_t> file_bytes = job.file->size();
  if (!file_bytes || *file_bytes > end) return false;
  job.credit(request.file_offset, enrolment.leg(request.result));
  job.meet_truncation(end);
  return true;
}

Error not_by_peer(const Error& why) { return within("peer-to-peer DMA is required", why); }

Error checksum_not_by_peer() {
  return not_by_peer({Errc::unsupported,
                      "a checksum needs the bytes staged while a stream waits or long kernels fill the GPU",
                      EOPNOTSUPP});
}

void run_with_peer_route(std::span<Job> jobs, const TransferPath& path, const TransferOptions& options,
                         peer::Broker& broker) {
  if (!broker.may_apply(options.peer)) return run_transfer(jobs, path, options);
  PeerTransfer(path, options, broker).run(jobs);
}

}  // namespace headrace::io
