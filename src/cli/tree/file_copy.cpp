#include "cli/tree/file_copy.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/stop.hpp"
#include "cli/output.hpp"
#include "cli/relay.hpp"
#include "headrace/s3/client.hpp"

namespace headrace::cli {
namespace {

// So many large files run at once, so that one's start and sync overlap the others' transfers.
constexpr unsigned kMostLargeFiles = 4;
constexpr uint64_t kSharedSyncBytes = 4 * kMiB;
constexpr uint64_t kFirstComparedBytes = kMiB;

class HeldTurn {
 public:
  explicit HeldTurn(std::counting_semaphore<>& turns) : turns_(turns) { turns_.acquire(); }
  HeldTurn(const HeldTurn&) = delete;
  HeldTurn& operator=(const HeldTurn&) = delete;
  ~HeldTurn() { turns_.release(); }

 private:
  std::counting_semaphore<>& turns_;
};

class FileCopy {
 public:
  FileCopy(const FileCopyContext& context, const TreeItem& item)
      : context_(context),
        item_(item),
        options_(context.target.options),
        progress_(context.counters.moved_bytes, context.stop),
        done_{{.source = item.source, .destination = context.root.child(item.name), .size_bytes = item.size_bytes}} {
    options_.stop = context.stop.get_token();
  }

  FinishedFile run() && {
    if (Status settled = settle(); !settled) outcome().fail(settled.error());
    // The bar counts each file whole in the end, whatever its size has turned out to be.
    const uint64_t size_bytes = std::max(outcome().size_bytes, progress_.done_bytes());
    context_.counters.found_bytes += size_bytes - counted_bytes_;
    context_.counters.unmoved_bytes += size_bytes - progress_.done_bytes();
    return std::move(done_);
  }

 private:
  FileOutcome& outcome() { return done_.outcome; }
  const Url& destination() const { return done_.outcome.destination; }

  Status settle() {
    // A listing has told an object's size, so one that is skipped is never opened.
    if (Status opened = item_.listed_etag ? Status() : open_source(); !opened) return opened;
    const Result<bool> converts = is_for_conversion();
    if (!converts) return converts.error();
    if (*converts) return convert();
    const bool present = is_s3(destination()) ? keeps_object() : keeps_file();
    if (context_.stop.stop_requested()) return stop_error(Errc::cancelled);
    if (present || context_.dry_run) {
      outcome().kind = present ? FileOutcome::Kind::skipped : FileOutcome::Kind::would_copy;
      return {};
    }
    outcome().kind = FileOutcome::Kind::copied;
    Status copied = try_copy();
    if (copied || !may_mend_) return copied;
    input_.reset();
    copied = try_copy();
    outcome().read.add_retries(1);
    return copied;
  }

  Status open_source() {
    if (input_) return {};
    Result<Input> input = item_.listed_etag ? open_listed() : Input::open(item_.source, stop_of(options_));
    if (!input) return input.error();
    input_ = *std::move(input);
    outcome().size_bytes = input_->size_bytes;
    context_.counters.found_bytes += input_->size_bytes - std::exchange(counted_bytes_, input_->size_bytes);
    return {};
  }

  Result<Input> open_listed() const {
    const s3::Entry entry{
        .url = item_.source.text_with_secrets(), .size = item_.size_bytes, .etag = *item_.listed_etag};
    const auto client = s3::Client::shared();
    const auto object = client ? client->open_listed(entry, options_) : client.error();
    if (!object) return object.error();
    return Input::of_object(item_.source, *object);
  }

  /// A file is one if a loader would look at it, so that a broken one is an error and not copied in silence. To be
  /// unpacked, it is enough that it is packed.
  Result<bool> is_for_conversion() {
    if (context_.conversion == nullptr) return false;
    const std::string name = std::filesystem::path(item_.name).filename();
    if (name.ends_with(".safetensors") && !name.starts_with('.')) return true;
    std::string start(sizeof(uint64_t), '\0');
    if (context_.conversion->kind == Conversion::Kind::pack || outcome().size_bytes <= start.size()) return false;
    if (Status opened = open_source(); !opened) return opened.error();
    const Result<Receipt> read = context_.target.engine.read(input_->file, 0, {start.data(), start.size()}, options_);
    if (!read) return read.error();
    return safetensors::is_packed(start);
  }

  Status convert() {
    if (item_.replaces_itself) {
      return Error{Errc::invalid_argument,
                   fmt::format("{} and {} are the same file; choose another destination", item_.source, destination())};
    }
    const auto create_file = [&]() -> Result<std::unique_ptr<Backend::Draft>> {
      auto draft = context_.destination.folder()->create(item_.name, input_ ? input_->permissions() : DEFFILEMODE);
      if (!draft) return draft.error();
      return *std::move(draft);
    };
    const auto count = [&](uint64_t bytes) { static_cast<void>(progress_.update(progress_.done_bytes() + bytes)); };
    const HeldTurn turn(context_.conversion_turns);
    if (context_.stop.stop_requested()) return stop_error(Errc::cancelled);
    const Result<PackedSizes> sizes =
        context_.conversion->run(item_.source, destination(), options_.stop, count, create_file);
    if (!sizes) return sizes.error();
    outcome().kind = FileOutcome::Kind::converted;
    outcome().sizes = *sizes;
    return {};
  }

  // Whether DST has the source's bytes already, durably. Any doubt or failure is a no. The copy then mends what is
  // wrong, or tells of it.

  bool keeps_object() {
    return context_.destination.may_hold_object(item_.name, outcome().size_bytes) && source_equals(std::nullopt);
  }

  bool keeps_file() {
    const std::optional<Input> copy = context_.destination.find_file(item_.name, outcome().size_bytes);
    if (!copy || !source_equals(copy)) return false;
    return context_.dry_run || context_.destination.folder()->keep(item_.name, copy->file).ok();
  }

  /// With no `copy`, it is the object at the destination, which is opened only if its bytes must be read.
  bool source_equals(std::optional<Input> copy) {
    const auto open_copy = [&] {
      if (Result<Input> opened = Input::open(destination(), stop_of(options_))) copy = *std::move(opened);
      return copy.has_value();
    };
    Result<s3::Match> match = compare_checksums(copy);
    if (match && *match == s3::Match::unknown) {
      if (!open_source() || (!copy && !open_copy())) return false;
      match = compare_bytes(*input_, *copy);
      // An object that has been read in part would be verified by some of those reads, and not by the copy's.
      if (!input_->local) input_.reset();
    }
    const auto is_unchanged = [](const std::optional<Input>& side) { return !side || side->check_unchanged().ok(); };
    return match && *match == s3::Match::same && is_unchanged(input_) && is_unchanged(copy);
  }

  /// `copy` is open if it is a file.
  Result<s3::Match> compare_checksums(const std::optional<Input>& copy) const {
    if (copy && !is_s3(item_.source)) return s3::Match::unknown;
    const auto client = s3::Client::shared();
    if (!client) return client.error();
    const std::string& source = item_.source.text_with_secrets();
    if (copy) return client->compare(source, copy->file, options_);
    if (is_s3(item_.source)) return client->compare(destination().text_with_secrets(), source, options_);
    return client->compare(destination().text_with_secrets(), input_->file, options_);
  }

  /// The pieces grow, since files that differ mostly do so at once.
  Result<s3::Match> compare_bytes(const Input& source, const Input& copy) const {
    if (source.size_bytes != copy.size_bytes) return s3::Match::different;
    const uint64_t most_bytes = std::min(source.size_bytes, source.local && copy.local ? 4 * kMiB : 64 * kMiB);
    const Target host{.engine = context_.target.engine, .device = Device::cpu()};
    const auto memory = context_.buffers.take(host, 2 * most_bytes);
    if (!memory) return memory.error();
    for (uint64_t offset = 0; offset < source.size_bytes;) {
      const size_t size = std::min({std::max(offset, kFirstComparedBytes), most_bytes, source.size_bytes - offset});
      const std::array ranges = {ReadRange{source.file, offset, (*memory)->buffer(0, size)},
                                 ReadRange{copy.file, offset, (*memory)->buffer(most_bytes, size)}};
      if (const auto read = total_of(host.engine.read(ranges, options_)); !read) return read.error();
      if (std::memcmp(ranges[0].buffer.data, ranges[1].buffer.data, size) != 0) return s3::Match::different;
      offset += size;
    }
    return s3::Match::same;
  }

  Status try_copy() {
    if (Status opened = open_source(); !opened) return opened;
    return context_.destination.folder() != nullptr ? copy_to_file(*context_.destination.folder()) : copy_to_object();
  }

  Status copy_to_file(const DraftFolder& folder) {
    auto draft = folder.create(item_.name, input_->permissions());
    if (!draft) return draft.error();
    Target target = context_.target;
    // A local disk then works while the bytes arrive, and not only at the sync, and the page cache's copy is saved.
    const bool may_choose = target.options.cache.value_or(target.engine.settings().cache) == CachePolicy::automatic;
    if (may_choose && (*draft)->shares_sync() && input_->size_bytes >= kLargeFileBytes) {
      target.write_cache = CachePolicy::bypass;
    }
    if (Status carried = carry(target, (*draft)->file()); !carried) return carried;
    if (!(*draft)->shares_sync() || input_->size_bytes > kSharedSyncBytes) return (*draft)->publish({});
    done_.draft = *std::move(draft);
    return {};
  }

  Status copy_to_object() {
    const auto output = Output::create(*input_, destination(), stop_of(options_));
    if (!output) return output.error();
    Status copied = carry(context_.target, output->file);
    if (copied) copied = output->draft->publish(stop_of(options_));
    if (copied) return {};
    Error cause = output->draft->abandon(copied.error());
    // A file that a signal has stopped goes unmentioned, but parts that remain in the store must not.
    if (cause.code == Errc::cancelled && cause.message != copied.error().message) cause.code = Errc::io_error;
    return cause;
  }

  /// The memory is free again when it returns, so the next file need not wait for this one's sync.
  Status carry(const Target& target, const File& file) {
    const unsigned sharers = std::clamp(context_.counters.large_files.load(), 1U, kMostLargeFiles);
    const auto ring = BufferRing::between(*input_, file, sharers);
    const auto memory = ring ? context_.buffers.take(target, ring->memory_bytes(input_->size_bytes)) : ring.error();
    if (!memory) return memory.error();
    const Result<Relayed> relayed =
        relay_whole(target, *input_, file, *ring, **memory, context_.wants_digest, progress_);
    if (!relayed) {
      may_mend_ = ring->may_mend(*input_, relayed.error());
      return relayed.error();
    }
    outcome().read = relayed->read;
    outcome().written = relayed->written;
    outcome().verified = relayed->verified;
    outcome().sha256 = relayed->sha256;
    return {};
  }

  const FileCopyContext& context_;
  const TreeItem& item_;
  Options options_;
  Progress progress_;
  FinishedFile done_;
  std::optional<Input> input_;
  uint64_t counted_bytes_ = item_.size_bytes;  // Its share of the counters' found_bytes.
  bool may_mend_ = false;
};

}  // namespace

FinishedFile copy_unless_present(const FileCopyContext& context, const TreeItem& item) {
  return FileCopy(context, item).run();
}

}  // namespace headrace::cli
