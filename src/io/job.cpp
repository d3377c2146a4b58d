#include "io/job.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <limits>

#include "base/align.hpp"
#include "base/text.hpp"
#include "os/mapping.hpp"

namespace headrace::io {
namespace {

// The largest file offset, less room to round it up to any block.
constexpr uint64_t kLastOffset = std::numeric_limits<off_t>::max() - kMiB;

void fit_to_file(Job& job, uint64_t limit_bytes) {
  const bool writes = job.direction == Direction::write;
  if (writes && !job.file->facts().block_device && job.file->storage() == nullptr) {
    if (job.offset + job.size_bytes <= limit_bytes) return;
    return job.fail(
        Error::from_errno(EFBIG, fmt::format("this process may write files of up to {} bytes", limit_bytes)));
  }
  const uint64_t available = job.file_bytes - std::min(job.offset, job.file_bytes);
  if (job.size_bytes <= available) return;
  if (writes) {
    job.fail({Errc::no_space, fmt::format("it has room only up to byte {}", job.file_bytes), ENOSPC});
  } else {
    job.meet_end(job.file_bytes);
  }
}

}  // namespace

void Job::fail(const Error& cause) const noexcept {
  if (failed()) return;
  const std::string_view verb = direction == Direction::read ? "read" : "write";
  try {
    if (functions != nullptr) {  // The request that this is a step of says what was being done.
      *outcome = cause;
      return;
    }
    const std::string name = file != nullptr ? file->name() : File().name();
    *outcome = within(fmt::format("cannot {} {} at byte {} of {}", verb, format_size(size_bytes), offset, name), cause);
  } catch (...) {
    *outcome = out_of_memory();
  }
}

uint64_t Job::credit(uint64_t from_offset, Leg leg, std::string_view detail) {
  assert(!failed());
  done_bytes += leg.bytes;
  if (!segments.empty()) leg.bytes = bytes_within(segments, from_offset, from_offset + leg.bytes);
  (*outcome)->add(leg, detail);
  return leg.bytes;
}

void Job::meet_end(uint64_t end) {
  if (at_end == AtEnd::fail) return fail({Errc::end_of_file, fmt::format("the file ends at byte {}", end), ENODATA});
  size_bytes = std::min(size_bytes, end - std::min(offset, end));
}

void Job::meet_truncation(uint64_t end) {
  // Bytes past the new end may be in the CRC already.
  if (at_end == AtEnd::stop && checksums == nullptr) return meet_end(end);
  fail({Errc::truncated, fmt::format("the file was cut short while it was being read, near byte {}", end), EIO});
}

void Job::trim_receipt() {
  if (done_bytes <= size_bytes || failed()) return;
  const uint64_t kept_bytes = (*outcome)->bytes() - (std::exchange(done_bytes, size_bytes) - size_bytes);
  // Legs do not know where in the range their bytes lie, so the smallest give way.
  Receipt trimmed((*outcome)->device());
  for (Leg leg : (*outcome)->legs()) {
    leg.bytes = std::min(leg.bytes, kept_bytes - trimmed.bytes());
    trimmed.add(leg);
  }
  *outcome = trimmed;
}

Job job_for_run(std::span<const Segment> run, uint64_t begin, uint64_t end) {
  assert(!run.empty() && begin <= end);
  const Segment& first = run.front();
  const bool is_contiguous = run.size() == 1 && first.rows == 1 && begin >= first.offset && end <= first.end();
  return {.offset = begin,
          .memory = reinterpret_cast<std::byte*>(address_of(first.memory) + (begin - first.offset)),
          .size_bytes = end - begin,
          .segments = is_contiguous ? std::span<const Segment>() : run,
          .range = first.range,
          .position = first.position + (begin - first.offset)};
}

uint64_t rounding_bytes(const os::OpenFile& file) {
  const os::Alignment& direct = file.facts().direct;
  return 3 * std::max<uint64_t>({direct.offset_bytes, direct.memory_bytes, os::page_bytes()});
}

Status check_memory(ConstBuffer memory) {
  if (memory.size != 0 && memory.data == nullptr) return Error{Errc::bad_address, "the buffer is null", EFAULT};
  if (memory.size <= ~address_of(memory.data)) return {};
  return Error{Errc::bad_address, "the buffer runs past the end of the address space", EFAULT};
}

Status check_request(const Job& job) {
  if (job.file == nullptr) return os::not_open();
  const os::FileFacts& facts = job.file->facts();
  if (job.direction == Direction::read) {
    if (!facts.readable) return Error{Errc::permission_denied, "the file is not open for reading", EBADF};
  } else if (!facts.writable) {
    return Error{Errc::permission_denied, "the file is not open for writing", EBADF};
  } else if ((facts.flags & O_APPEND) != 0) {
    return Error{Errc::unsupported, "the file was opened with O_APPEND, which ignores offsets", EINVAL};
  }

  if (job.offset > kLastOffset || job.size_bytes > kLastOffset - job.offset) {
    return Error{Errc::invalid_argument, "no file can be that long", EINVAL};
  }
  return check_memory({job.memory, job.size_bytes});
}

Status check_fits(const void* memory, uint64_t size_bytes, uint64_t end) {
  const uint64_t available = end - address_of(memory);
  if (size_bytes <= available) return {};
  return Error{Errc::buffer_too_small,
               fmt::format("the GPU allocation has {} bytes from that address on, not {}", available, size_bytes),
               EFAULT};
}

void measure_files(std::span<Job> jobs) {
  const Job* measured = nullptr;
  const bool writes = !jobs.empty() && jobs.front().direction == Direction::write;
  const uint64_t limit_bytes = writes ? os::file_size_limit_bytes() : 0;
  for (Job& job : jobs) {
    if (!job.unfinished() || job.file->user_file() != nullptr) continue;
    if (measured != nullptr && measured->file == job.file) {
      job.file_bytes = measured->file_bytes;
    } else if (const Result<uint64_t> size = job.file->size()) {
      job.file_bytes = *size;
      measured = &job;
    } else {
      job.fail(size.error());
      continue;
    }
    fit_to_file(job, limit_bytes);
  }
}

uint64_t bytes_to_move(std::span<const Job> jobs) {
  uint64_t total = 0;
  for (const Job& job : jobs) total += job.failed() ? 0 : job.size_bytes;
  return total;
}

void fail_unfinished(std::span<const Job> jobs, const Error& cause) noexcept {
  for (const Job& job : jobs) {
    if (job.unfinished()) job.fail(cause);
  }
}

}  // namespace headrace::io
