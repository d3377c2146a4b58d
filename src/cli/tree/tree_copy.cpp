#include "cli/tree/tree_copy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "base/text.hpp"
#include "cli/process.hpp"
#include "cli/tree/channel.hpp"
#include "cli/tree/file_copy.hpp"
#include "cli/tree/report.hpp"
#include "cli/tree/sources.hpp"
#include "os/descriptor_limit.hpp"
#include "os/thread.hpp"

namespace headrace::cli {
namespace {

constexpr size_t kFilesAhead = 2048;  // How far the walk runs ahead of the copying.
constexpr size_t kOutcomesAhead = 1024;
constexpr size_t kMostFilesPerSync = 1024;
constexpr std::chrono::seconds kLongestWaitForSync(1);
// Each uses the whole device. The second is there to overlap one file's start and sync with another's work.
constexpr std::ptrdiff_t kMostConversions = 2;
constexpr uint64_t kTreeBufferBytes =
    576 * kMiB;  // One large object's two buffers, and room for small files beside it.

class TreeCopy {
 public:
  // Half of the descriptors are for two batches of drafts, which hold two or three each, and half for the jobs.
  TreeCopy(const TreeCopyRequest& request, const Target& target, size_t descriptors)
      : request_(request),
        target_(target),
        jobs_(std::clamp<size_t>(descriptors / 32, 1, request.jobs)),
        unsynced_(std::clamp<size_t>(descriptors / 12, 1, kMostFilesPerSync)) {}
  TreeCopy(const TreeCopy&) = delete;
  TreeCopy& operator=(const TreeCopy&) = delete;
  ~TreeCopy() { abort(); }

  bool run(Console& console) {
    TreeReport report(console, target_, counters_, request_.dry_run, conversion());
    stages_ = {start(&TreeCopy::find_files), start(&TreeCopy::copy_files), start(&TreeCopy::publish_drafts)};
    while (const auto outcomes = outcomes_.pop_all(kSignalCheckInterval)) {
      if (!keep_going() || !console.output_status()) stop_.request_stop();
      report.add(*outcomes);
      report.draw();
    }
    Status ending;
    for (std::future<Status>& stage : stages_) {
      if (Status ended = stage.get(); ending) ending = std::move(ended);
    }
    if (const DraftFolder* folder = destination_ ? destination_->folder() : nullptr; folder != nullptr && ending) {
      console.status("syncing");
      ending = folder->sync();
    }
    if (ending && stop_.stop_requested()) ending = keep_going().ok() ? console.output_status() : keep_going();
    const size_t count = request_.sources.size();
    return report.conclude(count == 1 ? Url(request_.sources[0]).printable() : fmt::format("{} sources", count),
                           request_.destination, ending);
  }

 private:
  const Conversion* conversion() const { return request_.conversion ? &*request_.conversion : nullptr; }

  std::future<Status> start(Status (TreeCopy::*stage)()) {
    return std::async(std::launch::async, [this, stage] {
      try {
        return (this->*stage)();
      } catch (const std::bad_alloc&) {
        abort();
        return Status(Error{Errc::out_of_memory, "out of memory"});
      }
    });
  }

  /// Ends every stage, without the work that it holds.
  void abort() {
    stop_.request_stop();
    items_.close();
    unsynced_.close();
    outcomes_.close();
  }

  Status find_files() {
    Status opened;
    const ItemVisitor visit = [&](TreeItem item) {
      // Not sooner, so that a mistyped source leaves no folder behind.
      if (!destination_ && item.problem.ok()) opened = open_destination(item);
      if (opened) take(std::move(item));
      return opened && !stop_.stop_requested();
    };
    walk_sources(request_.sources, request_.destination, request_.recursive, request_.filter, visit, stop_.get_token());
    counters_.found_all = true;
    items_.close();
    return stop_.stop_requested() ? Status() : opened;
  }

  Status open_destination(const TreeItem& first) {
    const bool is_copy_of_folder = request_.sources.size() == 1 && first.is_folder && first.name.empty();
    auto destination =
        TreeDestination::open(request_.destination, is_copy_of_folder ? first.folder_permissions : ACCESSPERMS,
                              request_.dry_run, stop_.get_token());
    if (!destination) return destination.error();
    destination_ = *std::move(destination);
    return {};
  }

  void take(TreeItem item) {
    if (item.is_folder && item.name.empty()) return;
    if (item.problem.ok()) {
      const Status fit = TreeDestination::check_name(request_.destination, item.name);
      if (!fit) item.problem = within("cannot copy " + item.source.printable(), fit.error());
    }
    if (item.is_folder && item.problem.ok()) {
      const DraftFolder* folder = destination_->folder();
      if (folder != nullptr) item.problem = folder->make_folder(item.name, item.folder_permissions);
      if (item.problem.ok()) return;
    }
    ++counters_.found_files;
    if (!item.problem.ok()) {
      return finish(
          {.source = item.source, .destination = request_.destination.child(item.name), .error = item.problem.error()});
    }
    counters_.found_bytes += item.size_bytes;
    if (item.size_bytes >= kLargeFileBytes) ++counters_.large_files;
    items_.push(std::move(item));
  }

  Status copy_files() {
    os::parallel_for(jobs_, static_cast<unsigned>(jobs_), [&](size_t /*job*/) {
      // After a stop the queue is still emptied, so that the walk is not left waiting for room.
      while (const std::optional<TreeItem> item = items_.pop()) {
        if (!stop_.stop_requested()) copy_file(*item);
      }
    });
    unsynced_.close();
    return {};
  }

  void copy_file(const TreeItem& item) {
    const FileCopyContext context{
        target_, request_.destination, *destination_,         buffers_,     counters_,
        stop_,   request_.dry_run,     request_.wants_digest, conversion(), conversion_turns_};
    FinishedFile file = copy_unless_present(context, item);
    if (item.size_bytes >= kLargeFileBytes) --counters_.large_files;
    file.draft ? unsynced_.push(std::move(file)) : finish(std::move(file.outcome));
  }

  /// It goes on after a stop, since these files are whole.
  Status publish_drafts() {
    while (auto files = unsynced_.pop_all(kLongestWaitForSync)) {
      if (files->empty()) continue;
      std::vector<std::unique_ptr<DraftFolder::Draft>> drafts;
      for (FinishedFile& file : *files) drafts.push_back(std::move(file.draft));
      const std::vector<Status> published = destination_->folder()->publish(std::move(drafts));
      for (size_t index = 0; FinishedFile& file : *files) {
        if (const Status& status = published[index++]; !status) file.outcome.fail(status.error());
        finish(std::move(file.outcome));
      }
    }
    outcomes_.close();
    return {};
  }

  void finish(FileOutcome outcome) {
    const bool was_stopped = outcome.kind == FileOutcome::Kind::failed && outcome.error.code == Errc::cancelled;
    if (!was_stopped || !stop_.stop_requested()) outcomes_.push(std::move(outcome));
  }

  const TreeCopyRequest& request_;
  const Target& target_;
  const size_t jobs_;
  std::stop_source stop_;
  TreeCounters counters_;
  BufferPool buffers_{kTreeBufferBytes};
  std::counting_semaphore<> conversion_turns_{kMostConversions};
  std::optional<TreeDestination> destination_;  // Set before the first item is queued.
  Channel<TreeItem> items_{kFilesAhead};
  Channel<FinishedFile> unsynced_;
  Channel<FileOutcome> outcomes_{kOutcomesAhead};
  std::array<std::future<Status>, 3> stages_;  // Last, so that they end before what they use goes.
};

}  // namespace

std::vector<Option> TreeCopyRequest::filter_options() {
  const auto pattern = [this](std::string name, std::string help, PathFilter::Action action) {
    const auto take = [this, action](const std::string& text) { return filter.add(action, text); };
    return Option{std::move(name), "PATTERN", std::move(help), take, /*takes_many=*/false, /*repeatable=*/true};
  };
  return {pattern("--include", "Take the paths that match, such as '*.safetensors'", PathFilter::Action::include),
          pattern("--exclude", "Leave out the paths that match", PathFilter::Action::exclude)};
}

bool copy_tree(const TreeCopyRequest& request, const Target& target, Console& console) {
  return TreeCopy(request, target, os::raise_descriptor_limit()).run(console);
}

}  // namespace headrace::cli
