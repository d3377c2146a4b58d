// Packs and unpacks whole files. Three steps overlap, each on a window of its own:
//
//     read into an input buffer -> Engine::pack, on the caller's thread -> write from the Appender's buffer

#include <algorithm>

#include "base/stop.hpp"
#include "base/text.hpp"
#include "tensors/appender.hpp"
#include "tensors/packed_file.hpp"
#include "tensors/sections.hpp"
#include "tensors/shard_reader.hpp"

namespace headrace::safetensors {
namespace {

/// The safetensors file that is read, which may be packed.
struct Original {
  ShardFile file;
  ShardFile::Handle handle;
  Header header;

  static Result<Original> open(const Engine& engine, const Url& name, const Options& options,
                               std::shared_ptr<Backend> backend) {
    Result<ShardFile> file = ShardFile::open(std::move(backend), name, stop_of(options));
    Result<Header> header = file ? read_header(engine, *file, name, options) : file.error();
    Result<ShardFile::Handle> handle = header ? file->handle(engine, options) : header.error();
    if (!handle) return handle.error();
    return Original{*std::move(file), *std::move(handle), *std::move(header)};
  }

  /// Success if the read succeeded, and was of the version that the header is of.
  Status confirm(const Result<Receipt>& read) const {
    return read ? file.check_unchanged(handle) : file.true_cause(handle, read.error());
  }
};

/// Gives the windows of an original in turn, and reads the next while the caller works on one.
class WindowReader {
 public:
  /// Borrows its arguments.
  WindowReader(const Engine& engine, const Original& original, std::span<const Window> windows, const Options& options)
      : engine_(engine), original_(original), windows_(windows), options_(options) {}

  Status allocate(Device device) {
    const uint64_t size_bytes = std::ranges::max(windows_, {}, &Window::size_bytes).size_bytes;
    for (Input& input : std::span(inputs_).first(std::min(inputs_.size(), windows_.size()))) {
      Result<Memory> memory = engine_.allocate(device, size_bytes);
      if (!memory) return memory.error();
      input.memory = *std::move(memory);
    }
    return {};
  }

  /// The bytes stay until the next call.
  Result<Buffer> next() {
    for (; started_ < std::min(given_ + inputs_.size(), windows_.size()); ++started_) {
      input_of(started_).read =
          engine_.start_read(original_.handle.contents, windows_[started_].offset, buffer_of(started_), options_);
    }
    if (Status read = original_.confirm(total_of(input_of(given_).read.value().wait())); !read) return read.error();
    return buffer_of(given_++);
  }

 private:
  struct Input {
    Memory memory;
    std::optional<Operation> read;  // After the memory, so that it ends first.
  };

  Input& input_of(size_t window) { return inputs_[window % inputs_.size()]; }
  Buffer buffer_of(size_t window) { return input_of(window).memory.buffer(0, windows_[window].size_bytes); }

  const Engine& engine_;
  const Original& original_;
  const std::span<const Window> windows_;
  const Options& options_;
  size_t started_ = 0;
  size_t given_ = 0;
  std::array<Input, 2> inputs_;
};

/// One call of pack() or unpack(). It borrows its arguments.
class Rewrite {
 public:
  Rewrite(const Engine& engine, const Url& destination, const PackOptions& packing, const Options& options)
      : engine_(engine),
        destination_(destination),
        packing_(packing),
        on_progress_(options.on_progress),
        options_(options) {
    options_.on_progress = nullptr;
    options_.at_end = AtEnd::fail;
  }

  Status open(const Url& source, const std::shared_ptr<Backend>& url_backend) {
    if (packing_.window_bytes < kTileBytes) {
      return Error{Errc::invalid_argument, "a window must hold at least one tile of " + format_size(kTileBytes)};
    }
    const auto backend_of = [&](const Url& name) {
      return backend_for(name, is_url(name.text_with_secrets()) ? url_backend : nullptr);
    };
    const Result<std::shared_ptr<Backend>> reader = backend_of(source);
    const Result<std::shared_ptr<Backend>> writer = reader ? backend_of(destination_) : reader;
    Result<Original> original = writer ? Original::open(engine_, source, options_, *reader) : writer.error();
    if (!original) return original.error();
    original_ = *std::move(original);
    backend_ = *writer;
    return {};
  }

  Result<PackReceipt> pack() {
    const std::vector<Section> sections = sections_of(original_.header, original_.file.size_bytes());
    const std::vector<Window> windows = windows_of(sections, packing_.window_bytes);
    Appender::Sizes sizes{.most_bytes = kPreambleBytes + most_packed_bytes(sections)};
    for (const Window& window : windows) {
      sizes.step_bytes = std::max(sizes.step_bytes, most_packed_bytes(window.sections));
    }
    if (writes_object()) {
      passes_ = 2;
      const Result<uint64_t> size_bytes = measure(windows, sizes.step_bytes);
      if (!size_bytes) return size_bytes.error();
      sizes.most_bytes = *size_bytes;
    }
    return write(sizes, [&](Appender& output) { return append_packed(windows, output); });
  }

  Result<PackReceipt> unpack() {
    const uint64_t size_bytes = original_.file.size_bytes();
    return write({std::min(packing_.window_bytes, size_bytes), size_bytes},
                 [&](Appender& output) { return append_original(output); });
  }

 private:
  bool writes_object() const { return is_url(destination_.text_with_secrets()); }

  /// Packs each window into what `room` gives, and tells `filled` how much that took. Returns what follows the tiles.
  Result<std::string> pack_windows(std::span<const Window> windows, const std::function<Result<Buffer>()>& room,
                                   const std::function<void(uint64_t)>& filled) {
    WindowReader reader(engine_, original_, windows, options_);
    if (Status allocated = reader.allocate(packing_.device); !allocated) return allocated.error();
    TileIndex index;
    for (const Window& window : windows) {
      const Result<Buffer> input = reader.next();
      const Result<Buffer> output = input ? room() : input;
      if (!output) return output.error();
      RangeList list;
      list.add(list.add_source(File()), 0, *input);
      const Result<std::vector<TileIndex>> parts = engine_.pack(list, window.sections, *output, options_);
      if (!parts) return cannot_pack(parts.error());
      for (const TileIndex& part : *parts) {
        filled(part.packed_bytes());
        index.append(part);
      }
      count_progress(window.size_bytes);
    }
    Result<std::string> trailer = packed_trailer(index);
    return trailer ? std::move(trailer) : cannot_pack(trailer.error());
  }

  /// The size of the packed file.
  Result<uint64_t> measure(std::span<const Window> windows, uint64_t step_bytes) {
    const Result<Memory> scratch = engine_.allocate(packing_.device, step_bytes);
    if (!scratch) return scratch.error();
    uint64_t tiles_bytes = 0;
    const Result<std::string> trailer =
        pack_windows(windows, [&] { return scratch->buffer(); }, [&](uint64_t bytes) { tiles_bytes += bytes; });
    if (!trailer) return trailer.error();
    return kPreambleBytes + tiles_bytes + trailer->size();
  }

  Status append_packed(std::span<const Window> windows, Appender& output) {
    const std::string preamble = packed_preamble();
    if (Status added = output.append(std::as_bytes(std::span(preamble))); !added) return added;
    const Result<std::string> trailer =
        pack_windows(windows, [&] { return output.room(); }, [&](uint64_t bytes) { output.advance(bytes); });
    return trailer ? output.append(std::as_bytes(std::span(*trailer))) : trailer.error();
  }

  Status append_original(Appender& output) {
    while (const uint64_t left_bytes = original_.file.size_bytes() - output.size_bytes()) {
      const Result<Buffer> room = output.room();
      if (!room) return room.error();
      const Buffer window{room->data, std::min<uint64_t>(room->size, left_bytes)};
      const Result<Receipt> read = engine_.read(original_.handle.contents, output.size_bytes(), window, options_);
      if (Status confirmed = original_.confirm(read); !confirmed) return confirmed;
      output.advance(window.size);
      count_progress(window.size);
    }
    return {};
  }

  /// Has `produce` fill a draft of the destination, and publishes that.
  Result<PackReceipt> write(Appender::Sizes sizes, const std::function<Status(Appender&)>& produce) {
    const Result<std::unique_ptr<Backend::Draft>> draft = create_draft(sizes.most_bytes);
    if (!draft) return draft.error();
    const Result<uint64_t> written = fill((*draft)->file(), sizes, produce);
    const Status published = written ? (*draft)->publish(stop_of(options_)) : written.error();
    if (!published) return (*draft)->abandon(published.error());
    return PackReceipt{original_.file.stored_bytes(), original_.file.size_bytes(), *written};
  }

  Result<std::unique_ptr<Backend::Draft>> create_draft(uint64_t object_bytes) const {
    const std::string& name = destination_.text_with_secrets();
    if (writes_object()) return backend_->create(name, object_bytes, {}, stop_of(options_));
    if (packing_.create_file) return packing_.create_file();
    return backend_->create(name, 0, {.permissions = original_.file.permissions(), .follow_link = false},
                            stop_of(options_));
  }

  /// Returns the size. Nothing is in flight by then.
  Result<uint64_t> fill(const File& draft, Appender::Sizes sizes,
                        const std::function<Status(Appender&)>& produce) const {
    Appender output(engine_, draft, packing_.device, sizes, options_);
    Status status = produce(output);
    if (status) status = output.finish();
    if (status && !writes_object()) status = sync_unless_stopped(draft);
    if (!status) return status.error();
    return output.size_bytes();
  }

  /// The sync comes apart from publishing because it can take long, and until it ends a stop should keep the old file.
  Status sync_unless_stopped(const File& draft) const {
    if (Status synced = draft.sync(); !synced) return synced;
    if (const std::optional<Errc> stop = stop_of(options_).check()) {
      return within("cannot write " + destination_.printable(), stop_error(*stop));
    }
    return original_.file.check_unchanged(original_.handle);
  }

  /// The caller knows only the source's size, so all the work is scaled to that.
  void count_progress(uint64_t original_bytes) {
    worked_bytes_ += original_bytes;
    const double share =
        static_cast<double>(worked_bytes_) / static_cast<double>(passes_ * original_.file.size_bytes());
    const auto done_bytes = static_cast<uint64_t>(share * static_cast<double>(original_.file.stored_bytes()));
    if (on_progress_) on_progress_(done_bytes - std::exchange(told_bytes_, done_bytes));
  }

  Error cannot_pack(const Error& cause) const { return within("cannot pack " + original_.handle.stored.name(), cause); }

  const Engine& engine_;
  const Url& destination_;
  const PackOptions& packing_;
  const std::function<void(uint64_t)>& on_progress_;
  Options options_;
  Original original_;
  std::shared_ptr<Backend> backend_;  // Of the destination.
  uint64_t passes_ = 1;
  uint64_t worked_bytes_ = 0;
  uint64_t told_bytes_ = 0;
};

}  // namespace

Result<PackReceipt> pack(const Engine& engine, const std::string& source, const std::string& destination,
                         const PackOptions& packing, const Options& options, const std::shared_ptr<Backend>& backend) {
  const Url name(destination);
  Rewrite rewrite(engine, name, packing, options);
  const Status opened = rewrite.open(Url(source), backend);
  return opened ? rewrite.pack() : opened.error();
}

Result<PackReceipt> unpack(const Engine& engine, const std::string& source, const std::string& destination,
                           const PackOptions& packing, const Options& options,
                           const std::shared_ptr<Backend>& backend) {
  const Url name(destination);
  Rewrite rewrite(engine, name, packing, options);
  const Status opened = rewrite.open(Url(source), backend);
  return opened ? rewrite.unpack() : opened.error();
}

}  // namespace headrace::safetensors
