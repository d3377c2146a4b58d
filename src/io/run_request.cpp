#include "io/run_request.hpp"

#include "io/unpacker.hpp"

namespace headrace::io {
namespace {

// For less, a launch takes longer than fetching the bytes does.
constexpr uint64_t kLeastGpuCrcBytes = 256 * kKiB;

/// For a transfer that is one step of a request, which has the receipt and the progress.
TransferOptions step_options(const TransferOptions& whole) {
  TransferOptions options = whole;
  options.progress = {};
  options.peer = PeerPolicy::off;
  return options;
}

std::span<const Segment> segments_between(std::span<const Segment> run, uint64_t begin, uint64_t end) {
  return {std::ranges::partition_point(run, [&](const Segment& segment) { return segment.end() <= begin; }),
          std::ranges::partition_point(run, [&](const Segment& segment) { return segment.offset < end; })};
}

}  // namespace

RunRequest::RunRequest(const StorageCall& call, os::OpenFile& file, std::span<const Segment> run, const Shape& shape)
    : call_(call),
      file_(file),
      segments_(segments_between(run, shape.offset, shape.offset + shape.size_bytes)),
      shape_(shape),
      checksums_(shape.offset) {
  shape_.has_gaps = bytes_within(segments_, shape_.offset, end()) < shape_.size_bytes;
}

std::vector<StorageRequest::Span> RunRequest::dense_spans() const {
  std::vector<Span> spans;
  for (const Segment* last = nullptr; const Segment& segment : segments_) {
    if (segment.rows > 1 && segment.stride_bytes != segment.row_bytes) continue;
    const uint64_t begin = std::max(segment.offset, shape_.offset);
    const bool goes_on = last != nullptr && last->range == segment.range && last->end() == segment.offset;
    if (!goes_on) spans.push_back({begin});
    spans.back().size_bytes += std::min(segment.end(), end()) - begin;
    last = &segment;
  }
  return spans;
}

void RunRequest::perform() {
  const std::optional<Errc> why = stop().check();
  checksums_ = RequestChecksums(shape_.offset);
  if (why) return fail(stop_error(*why));
  finish(PackedFile::of(file_) != nullptr ? call_.unpacker->perform(*this) : file_.storage()->perform(*this));
}

void RunRequest::finish(Result<Receipt> outcome) {
  outcome_ = std::move(outcome);
  if (const Status summed = outcome_ ? finish_checksums() : Status(); !summed) outcome_ = summed.error();
  if (outcome_) tell_progress();
}

void RunRequest::tell_progress() {
  if (!std::exchange(told_progress_, true)) call_.options.progress.add(bytes_within(segments_, shape_.offset, end()));
}

void RunRequest::add_to_checksums(uint64_t offset, std::span<const std::byte> bytes) const {
  if (call_.checksums == nullptr) return;
  // A read that starts again may bring other bytes. Those of a write stay the same.
  if (call_.direction == Direction::read && offset == shape_.offset) checksums_ = RequestChecksums(offset);
  checksums_.add(segments_, offset, bytes);
}

/// Bytes that went by RDMA may not have passed through the CPU yet.
Status RunRequest::finish_checksums() const {
  const uint64_t next = checksums_.next_offset();
  if (call_.checksums == nullptr || next == end()) return {};
  const std::optional<uint64_t> crc = crc_in_place(kGzipPolynomial, next, end() - next);
  if (!crc) return scan(next, end() - next, [](std::span<const std::byte> /*bytes*/) {});
  const Segment& only = segments_.front();
  checksums_.add(only.range, {static_cast<uint32_t>(*crc), only.position + (end() - only.offset)}, end());
  return {};
}

std::optional<uint64_t> RunRequest::crc_in_place(const CrcPolynomial& polynomial, uint64_t offset,
                                                 uint64_t size_bytes) const {
  const std::optional<Buffer> memory = contiguous();
  const bool is_inside = offset >= shape_.offset && offset <= end() && size_bytes <= end() - offset;
  if (!memory || !is_inside || !call_.crc_on_gpu || size_bytes < kLeastGpuCrcBytes) return std::nullopt;
  return call_.crc_on_gpu(call_.group_of(segments_.front()), polynomial,
                          {static_cast<const std::byte*>(memory->data) + (offset - shape_.offset), size_bytes});
}

Status RunRequest::fill(const Producer& produce) {
  Status produced;
  const UserFile functions{.read = [&](void* into, size_t size_bytes, uint64_t offset) -> ssize_t {
    produced = produce({static_cast<std::byte*>(into), size_bytes}, offset);
    if (produced) add_to_checksums(offset, {static_cast<const std::byte*>(into), size_bytes});
    return produced ? static_cast<ssize_t>(size_bytes) : -EIO;
  }};
  TransferOptions options = step_options(call_.options);
  if (!std::exchange(told_progress_, true)) options.progress = call_.options.progress;
  const Status moved = transfer(Direction::read, shape_.offset, end(), functions, options);
  return produced ? moved : produced;
}

Status RunRequest::scan(uint64_t offset, uint64_t size_bytes, const Consumer& consume) const {
  if (shape_.has_gaps || offset < shape_.offset || offset > end() || size_bytes > end() - offset) {
    return Error{Errc::invalid_argument, "the request's memory does not hold those bytes"};
  }
  const UserFile functions{.write = [&](const void* from, size_t count, uint64_t from_offset) {
    const std::span bytes(static_cast<const std::byte*>(from), count);
    add_to_checksums(from_offset, bytes);
    consume(bytes);
    return static_cast<ssize_t>(count);
  }};
  return transfer(Direction::write, offset, offset + size_bytes, functions, step_options(call_.options));
}

std::optional<Buffer> RunRequest::contiguous() const {
  if (call_.on_stream || shape_.has_gaps || segments_.size() != 1 || segments_[0].rows != 1) return std::nullopt;
  return Buffer{segments_[0].memory + (shape_.offset - segments_[0].offset), shape_.size_bytes};
}

/// One job for each stretch of segments on one device. A job takes the gap behind it too.
Status RunRequest::transfer(Direction direction, uint64_t begin, uint64_t end, const UserFile& functions,
                            const TransferOptions& options) const {
  for (std::span rest = segments_between(segments_, begin, end); !rest.empty() && begin < end;) {
    const size_t group = call_.group_of(rest.front());
    const auto next = std::ranges::find_if(rest, [&](const Segment& one) { return call_.group_of(one) != group; });
    const uint64_t until = next != rest.end() ? next->offset : end;
    Result<Receipt> outcome = Receipt();
    Job job = job_for_run({rest.begin(), next}, begin, until);
    job.direction = direction;
    job.file = &file_;
    job.functions = &functions;
    job.outcome = &outcome;
    call_.run_job(group, job, options);
    if (!outcome) return outcome.error();
    rest = {next, rest.end()};
    begin = until;
  }
  return {};
}

}  // namespace headrace::io
