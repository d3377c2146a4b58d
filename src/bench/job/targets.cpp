#include "bench/job/targets.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <future>

#include "bench/traffic/walk.hpp"
#include "bench/work/data_file.hpp"
#include "bench/work/failure.hpp"
#include "bench/work/plain_file.hpp"
#include "headrace/s3.hpp"
#include "os/descriptor.hpp"

namespace headrace::bench {
namespace {

struct Found {
  uint64_t bytes = 0;
  bool can_grow = false;
};

uint64_t object_bytes(const std::string& url) {
  const s3::Client client = take(s3::Client::shared());
  std::stop_source stop;
  auto opened = std::async(std::launch::async, [&] { return client.open(url, {.stop = stop.get_token()}); });
  while (opened.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (stop_was_asked()) stop.request_stop();
  }
  stop_if_asked();
  return take(opened.get()).size();
}

void check_device_for_writing(const std::string& path, bool may_overwrite_device) {
  if (!may_overwrite_device) {
    fail(
        fmt::format("{} is a block device, and a write test destroys what it holds; if that is meant, add "
                    "--overwrite-device",
                    path));
  }
  const os::Descriptor claim(open(path.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  if (!claim && errno == EBUSY) fail(fmt::format("{} is mounted or otherwise in use, so it is not written", path));
}

// /dev/shm is a file system of its own. In a chroot /dev may be a plain folder, whose file system says nothing.
bool is_among_devices(const std::filesystem::path& folder) {
  struct stat place{};
  struct stat devices{};
  struct stat root{};
  if (stat(folder.c_str(), &place) != 0 || stat("/dev", &devices) != 0 || stat("/", &root) != 0) return false;
  return place.st_dev == devices.st_dev && (devices.st_dev != root.st_dev || place.st_ino == devices.st_ino);
}

Found examine_file(const std::string& path, bool writes, bool may_overwrite_device) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_errno("cannot open " + path);
    if (!writes) fail(fmt::format("{} does not exist; a write test (-I 1) makes it", path));
    const auto folder = std::filesystem::absolute(path).parent_path();
    // A mistyped device would become a file there, in memory.
    if (is_among_devices(folder)) fail(fmt::format("there is no device {}", path));
    if (access(folder.c_str(), W_OK | X_OK) != 0) fail_errno("cannot make a file in " + folder.string());
    return {.can_grow = true};
  }
  if (S_ISDIR(status.st_mode)) fail(fmt::format("{} is a folder; name it with -D", path));
  const bool is_device = S_ISBLK(status.st_mode);
  if (!is_device && !S_ISREG(status.st_mode)) fail(fmt::format("{} is neither a file nor a block device", path));
  if (is_device && writes) check_device_for_writing(path, may_overwrite_device);
  if (writes && access(path.c_str(), W_OK) != 0) fail_errno("cannot write " + path);
  return {PlainFile(path, O_RDONLY).size(), writes && !is_device};
}

// Claiming more than there is would fill the disk for everyone before it failed.
void check_space(const Job& job, uint64_t growth_bytes) {
  if (growth_bytes == 0) return;
  std::error_code error;
  const auto folder = std::filesystem::weakly_canonical(std::filesystem::absolute(job.path(0)), error).parent_path();
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (error || space.capacity == 0 || growth_bytes <= space.free) return;  // Some file systems do not tell.
  fail_errno(fmt::format("{} needs {} more, and {} is free", job.target.str(), format_size(growth_bytes),
                         format_size(space.free)),
             ENOSPC);
}

void examine_job(Job& job, const Traffic& traffic, bool may_overwrite_device) {
  const bool writes = traffic.writes;
  job.files = job.is_folder ? job.width : 1;
  if (job.size_bytes == 0 && job.end_bytes != 0) job.size_bytes = job.end_bytes - job.offset_bytes;
  // As in gdsio, reads stop at the end of a shorter file. But a file that was cut short must not pass as verified.
  const uint64_t needed_bytes = writes || traffic.verify ? std::max<uint64_t>(job.size_bytes, 1) : 1;
  uint64_t least_room = UINT64_MAX;
  uint64_t growth_bytes = 0;
  for (unsigned file = 0; file < job.files; ++file) {
    const std::string path = job.path(file);
    const Found found = !job.is_in_s3() ? examine_file(path, writes, may_overwrite_device)
                                        : Found{writes ? 0 : object_bytes(path), writes};
    const uint64_t room = found.bytes - std::min(found.bytes, job.offset_bytes);
    if (!found.can_grow && room < needed_bytes) {
      fail(fmt::format("{} has {} bytes, and the test needs {}", path, found.bytes, job.offset_bytes + needed_bytes));
    }
    least_room = std::min(least_room, room);
    if (job.is_in_s3() || !found.can_grow) continue;
    growth_bytes += job.size_bytes - std::min(job.size_bytes, room);
    check_space(job, growth_bytes);
  }
  if (job.size_bytes == 0 || (!writes && least_room < job.size_bytes)) {
    job.size_bytes = least_room;
    job.end_bytes = job.offset_bytes + least_room;
  }
  if (job.size_bytes == 0) fail(fmt::format("say how much to write to {}, with -s", job.target.str()));
}

void make_room(const std::string& path, const Job& job, bool verify) {
  const PlainFile file(path, O_WRONLY | O_CREAT);
  if (struct stat status{}; fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const auto begin = static_cast<off_t>(job.offset_bytes);
  const auto bytes = static_cast<off_t>(job.size_bytes);
  // An earlier test's pattern would hide a write that is lost. Not every file system can do this.
  if (verify) fallocate(file.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, begin, bytes);
  const uint64_t old_bytes = file.size();
  if (old_bytes >= job.offset_bytes + job.size_bytes) return;
  if (fallocate(file.descriptor(), 0, begin, bytes) == 0) return;
  const int error = errno;
  // After a failure, this gives back what was claimed so far.
  const off_t length = error == EOPNOTSUPP ? begin + bytes : static_cast<off_t>(old_bytes);
  if (ftruncate(file.descriptor(), length) != 0) fail_errno("cannot set the length of " + path);
  if (error != EOPNOTSUPP)
    fail_errno(fmt::format("cannot make room for {} in {}", format_size(job.size_bytes), path), error);
}

}  // namespace

Plan examine_targets(Plan plan, bool may_overwrite_device) {
  for (Job& job : plan.jobs) examine_job(job, plan.traffic, may_overwrite_device);
  if (plan.jobs.front().is_in_s3() && plan.traffic.writes) {  // One request is one object.
    const uint64_t bytes = std::ranges::max(plan.jobs, {}, &Job::size_bytes).size_bytes;
    plan.traffic.request = {bytes, bytes};
  }
  return plan;
}

bool is_large_enough(const Plan& plan) {
  return std::ranges::all_of(plan.jobs,
                             [&](const Job& job) { return job.size_bytes >= least_size_bytes(plan.traffic, job); });
}

void require_large_enough(const Plan& plan) {
  for (const Job& job : plan.jobs) {
    const uint64_t least = least_size_bytes(plan.traffic, job);
    if (job.size_bytes >= least) continue;
    fail(fmt::format("{} of {} is too little for -w {} and requests of {}, which need {}", format_size(job.size_bytes),
                     job.target.str(), job.width, format_size(plan.traffic.request.min), format_size(least)));
  }
}

void prepare_targets(const Plan& plan) {
  for (const Job& job : plan.jobs) {
    for (unsigned file = 0; file < job.files && !job.is_in_s3(); ++file) {
      stop_if_asked();
      if (plan.traffic.writes) make_room(job.path(file), job, plan.traffic.verify);
      prepare_cache(job.path(file), job.offset_bytes, job.size_bytes, plan.traffic.cache());
    }
  }
}

}  // namespace headrace::bench
