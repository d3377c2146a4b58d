#include "bench/work/plain_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "bench/work/failure.hpp"

namespace headrace::bench {

PlainFile::PlainFile(const std::string& path, int open_flags)
    : owner_(open(path.c_str(), open_flags | O_CLOEXEC | O_NOCTTY, 0666)) {
  if (!owner_) fail_errno("cannot open " + path + ((open_flags & O_DIRECT) != 0 ? " with O_DIRECT" : ""));
}

void PlainFile::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0) fail_errno("cannot read at byte " + std::to_string(offset + done));
    if (count == 0) fail("the file ends early, at byte " + std::to_string(offset + done));
    done += count;
  }
}

void PlainFile::write_at(uint64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count <= 0) fail_errno("cannot write at byte " + std::to_string(offset + done));
    done += count;
  }
}

// A read-only file system has no sync, and nothing to write back.
void PlainFile::sync() const {
  if (fdatasync(descriptor()) != 0 && errno != EINVAL && errno != EROFS) fail_errno("cannot sync the file");
}

uint64_t PlainFile::size() const {
  const off_t end = lseek(descriptor(), 0, SEEK_END);
  if (end < 0) fail_errno("cannot find the file's size");
  return end;
}

}  // namespace headrace::bench
