#include "bench/traffic/drive.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "base/text.hpp"
#include "bench/gpu/gpu.hpp"
#include "bench/traffic/caller.hpp"
#include "bench/work/data_file.hpp"
#include "bench/work/host_arena.hpp"
#include "bench/work/spending.hpp"

namespace headrace::bench {
namespace {

// The same for all the names of one file, as far as the kernel can tell.
std::string identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return path;
  if (S_ISBLK(status.st_mode)) return std::to_string(status.st_rdev);
  return std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
}

struct Seat {
  size_t job = 0;
  Share share;
  std::vector<Contents> contents;
  std::unique_ptr<Caller> caller;
};

std::vector<Seat> make_seats(const Plan& plan) {
  std::vector<Seat> seats;
  uint64_t host_bytes = 0;
  std::map<std::string, unsigned> first_jobs;  // Jobs that write the same file must agree on what it holds.
  for (unsigned i = 0; i < plan.jobs.size(); ++i) {
    const Job& job = plan.jobs[i];
    for (Share& share : share_out(plan.traffic, job)) {
      Seat& seat = seats.emplace_back(Seat{i, std::move(share)});
      for (const std::string& path : seat.share.paths) {
        Contents& contents = seat.contents.emplace_back(Contents{pattern_of(path)});
        if (plan.traffic.writes) contents.job = first_jobs.try_emplace(identity_of(path), i).first->second;
      }
      host_bytes += Caller::host_bytes(plan.traffic, job);
    }
  }
  check_free_memory(host_bytes);
  return seats;
}

// A thread for each seat. The one that drives takes none, so that it can report progress, and so that the threads of
// a library that it loads are not confined to one job's NUMA node.
class Team {
 public:
  Team(const Plan& plan, const Hooks& hooks)
      : plan_(plan), hooks_(hooks), seats_(make_seats(plan)), crew_(static_cast<unsigned>(seats_.size()) + 1) {}
  Team(const Team&) = delete;
  ~Team() {  // NOLINT(bugprone-exception-escape): the job cannot throw.
    in_each_seat([](Seat& seat, unsigned) { seat.caller.reset(); });
  }

  void sit_down() {
    in_each_seat([&](Seat& seat, unsigned number) {
      seat.caller = std::make_unique<Caller>(plan_.traffic, plan_.jobs[seat.job], seat.share, seat.contents, number);
    });
    seats_.front().caller->lend_context();
  }

  Phase run_phase(bool read_back) {
    Library& library = hooks_.library();
    in_each_seat([&](Seat& seat, unsigned) { seat.caller->open(library, read_back); });

    const bool writing = plan_.traffic.writes && !read_back;
    const std::optional<uint64_t> storage_before = storage_bytes(writing);
    const double cpu_before = cpu_seconds();
    running_ = seats_.size();
    const auto begin = Caller::Clock::now();
    crew_.run([&](unsigned lane) { lane == 0 ? watch() : work(*seats_[lane - 1].caller, begin); });

    Phase phase{
        .costs = {cpu_seconds() - cpu_before}, .route = routes(), .jobs = std::vector<Tally>(plan_.jobs.size())};
    if (const auto after = storage_bytes(writing); after && storage_before) {
      phase.costs.storage_bytes = *after - *storage_before;
    }
    for (const Seat& seat : seats_) phase.jobs[seat.job].add(seat.caller->tally());
    return phase;
  }

  // The files are closed first, since the kernel keeps the pages that a library has mapped.
  void drop_cache() {
    in_each_seat([](Seat& seat, unsigned) { seat.caller->close(); });
    for (const Job& job : plan_.jobs) {
      for (unsigned file = 0; file < job.files; ++file) {
        prepare_cache(job.path(file), job.offset_bytes, job.size_bytes, Cache::cold);
      }
    }
  }

 private:
  void in_each_seat(const std::function<void(Seat&, unsigned number)>& job) {
    crew_.run([&](unsigned lane) {
      if (lane > 0) job(seats_[lane - 1], lane - 1);
    });
  }

  void work(Caller& caller, Caller::Clock::time_point begin) {
    std::exception_ptr failure;
    try {
      caller.run(begin, stop_);
    } catch (...) {
      stop_ = true;
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (--running_ == 0) all_ended_.notify_one();
    if (failure) std::rethrow_exception(failure);
  }

  void watch() {
    std::unique_lock lock(mutex_);
    while (!all_ended_.wait_for(lock, std::chrono::milliseconds(250), [&] { return running_ == 0; })) {
      uint64_t bytes = 0;
      for (const Seat& seat : seats_) bytes += seat.caller->bytes_moved();
      hooks_.on_progress(bytes);
    }
  }

  // Each way once, whichever threads took it.
  std::string routes() const {
    constexpr std::string_view kAnd = " + ";
    std::set<std::string> ways;
    for (const Seat& seat : seats_) {
      const std::string route = seat.caller->route();
      for (size_t begin = 0, end = 0; begin < route.size(); begin = end + kAnd.size()) {
        end = std::min(route.find(kAnd, begin), route.size());
        ways.insert(route.substr(begin, end - begin));
      }
    }
    return join(ways, kAnd);
  }

  const Plan& plan_;
  const Hooks& hooks_;
  std::vector<Seat> seats_;
  std::atomic<bool> stop_ = false;
  std::mutex mutex_;
  std::condition_variable all_ended_;
  size_t running_ = 0;
  Crew crew_;
};

}  // namespace

void drive(const Plan& plan, const Hooks& hooks) {
  if (plan.traffic.peer_access && plan.traffic.has_gpu) enable_peer_access();
  Team team(plan, hooks);
  team.sit_down();
  hooks.on_phase(team.run_phase(false));
  if (!plan.traffic.writes || !plan.traffic.verify) return;
  if (plan.traffic.cache() == Cache::cold) team.drop_cache();
  hooks.on_phase(team.run_phase(true));
}

}  // namespace headrace::bench
