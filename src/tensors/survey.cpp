#include "tensors/survey.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

#include "base/text.hpp"
#include "base/url.hpp"
#include "os/thread.hpp"
#include "tensors/folder.hpp"
#include "tensors/format.hpp"
#include "tensors/link.hpp"
#include "tensors/shard_reader.hpp"

namespace headrace::safetensors {
namespace {

// A header costs a trip to storage, and some 5 us for each tensor. A large model has a hundred of them.
constexpr unsigned kMostHeaderThreads = 16;

struct IndexFile {
  Url path;
  Index index;
};

/// A file of tensors.
struct FoundShard {
  Url path;
  std::shared_ptr<Backend> opener;  ///< Null if `file` has been opened already.
  ShardFile file;
  const IndexFile* named_by = nullptr;  ///< Null if no index led to it. Then the next two are empty.
  std::string name;
  std::vector<std::string_view> promised;  ///< The tensors that the index puts in it.
  Result<Header> header = Header();
};

bool is_index(const Url& path) { return normalise(path.printable()).ends_with(".json"); }

bool is_refused_link(const Error& error) {
  return error.code == Errc::permission_denied || error.code == Errc::not_found || error.code == Errc::invalid_argument;
}

/// S3 tells that a key is missing only to those who may list the bucket. It tells all others that access is denied.
bool may_be_missing(const Url& path, const Error& error) {
  return error.code == Errc::not_found || (error.code == Errc::permission_denied && is_in_bucket(path));
}

/// What is in a folder.
struct Listing {
  std::vector<std::string> names;
  bool is_complete = true;  ///< False if the names were only guessed and tried.

  /// It has no say on what lies in the folders beneath.
  bool rules_out(const std::string& name) const {
    return is_complete && name.find('/') == std::string::npos && std::ranges::find(names, name) == names.end();
  }
};

/// Finds all the shards first, and then opens them and reads their headers side by side.
class Surveyor {
 public:
  Surveyor(const Engine& engine, const Options& options) : engine_(engine), options_(options) {}

  Status add(const Url& path, std::shared_ptr<Backend> backend) {
    backend_ = std::move(backend);
    Result<ShardFile> file = open(path);
    if (!file && file.error().code == Errc::not_a_file) return add_folder(path, names_in(path));
    if (!file && may_be_prefix(path) && may_be_missing(path, file.error())) {
      const Result<Listing> listing = names_in(path);
      const bool is_no_folder = listing ? listing->names.empty() : may_be_missing(path, listing.error());
      return is_no_folder ? file.error() : add_folder(path, listing);
    }
    if (!file) return file.error();
    if (is_index(path)) return add_shards(read_index(path, file));
    if (shards_.size() >= most_kept_open_) file->close();
    shards_.push_back({path, nullptr, *std::move(file)});
    return {};
  }

  Result<Survey> finish() {
    read_headers();
    Survey survey;
    for (FoundShard& shard : shards_) {
      if (!shard.header) return shard.header.error();
      for (Tensor& tensor : shard.header->tensors) {
        tensor.shard = survey.shards.size();
        survey.tensors.push_back(std::move(tensor));
      }
      survey.shards.push_back(
          {shard.path.printable(), std::move(shard.header->metadata), shard.file.version(), shard.file.is_packed()});
      survey.files.push_back(std::move(shard.file));
    }
    return survey;
  }

 private:
  Result<ShardFile> open(const Url& path) const { return ShardFile::open(backend_, path, stop_of(options_)); }

  /// Where a bucket may be read but not listed, it looks for the usual names.
  Result<Listing> names_in(const Url& folder) const {
    Result<std::vector<std::string>> listed = backend_->list(folder.text_with_secrets(), stop_of(options_));
    if (listed) return Listing{*std::move(listed)};
    if (listed.error().code != Errc::permission_denied || !is_in_bucket(folder)) return listed.error();
    Listing found{.is_complete = false};
    for (const std::string_view name : {kUsualIndex, kUsualFile}) {
      const Result<ShardFile> file = open(folder.child(name));
      if (!file && !may_be_missing(folder, file.error())) return file.error();
      if (file) found.names.emplace_back(name);
    }
    if (found.names.empty()) return listed.error();
    return found;
  }

  /// A missing shard makes its index stale, and lets a single file beside it win. So one that is denied counts as
  /// missing only if the listing shows that it is.
  Result<bool> has_shard(const Url& folder, const Listing& listing, const std::string& name) const {
    const Result<ShardFile> file = open(folder.child(name));
    if (file || file.error().code == Errc::not_found) return file.ok();
    if (!may_be_missing(folder, file.error())) return file.error();
    if (listing.rules_out(name)) return false;
    Error denied = file.error();
    denied.message +=
        "; an index names this shard, so the single file beside it may be stale; to load that file, name it";
    return denied;
  }

  Status add_folder(const Url& folder, const Result<Listing>& listing) {
    if (!listing) return listing.error();
    std::map<std::string, const IndexFile*> consulted;
    const FolderReader reader{.read_index = [&](const std::string& name) -> Result<const Index*> {
                                const Result<const IndexFile*> index =
                                    read_index(folder.child(name), open(folder.child(name)));
                                if (!index) return index.error();
                                consulted[name] = *index;
                                return &(*index)->index;
                              },
                              .has_shard = [&](const std::string& name) { return has_shard(folder, *listing, name); }};
    const Result<std::vector<std::string>> chosen = choose_model_files(listing->names, reader);
    if (!chosen) return cannot_load(folder, chosen.error());
    if (const auto index = consulted.find(chosen->front()); index != consulted.end()) return add_shards(index->second);
    if (const Url first = folder.child(chosen->front()); is_index(first)) {
      return add_shards(read_index(first, open(first)));
    }
    for (const std::string& name : *chosen) shards_.push_back({folder.child(name), backend_});
    return {};
  }

  Result<const IndexFile*> read_index(const Url& path, const Result<ShardFile>& file) {
    if (!file) return file.error();
    if (file->size_bytes() > kMaxHeaderBytes) {
      return cannot_load(path, damaged("an index may have at most " + std::to_string(kMaxHeaderBytes) + " bytes"));
    }
    std::string text;
    if (const Status read = read_up_to(engine_, *file, file->size_bytes(), text, options_); !read) return read.error();
    Result<Index> index = parse_index(text);
    if (!index) return cannot_load(path, index.error());
    return &indexes_.emplace_back(IndexFile{path, std::move(*index)});
  }

  Status add_shards(const Result<const IndexFile*>& read) {
    if (!read) return read.error();
    const IndexFile& index = **read;
    std::map<std::string, std::vector<std::string_view>> promised;  // The tensors, by shard.
    for (const auto& [tensor, shard] : index.index) promised[shard].push_back(tensor);
    for (auto& [name, tensors] : promised) {
      shards_.push_back({index.path.sibling(name), backend_, {}, &index, name, std::move(tensors)});
    }
    return {};
  }

  /// No shard before the first that fails is skipped, so the error is always the same.
  void read_headers() {
    std::atomic<size_t> failed = SIZE_MAX;
    os::parallel_for(shards_.size(), kMostHeaderThreads, [&](size_t index) {
      if (index > failed) return;
      FoundShard& shard = shards_[index];
      shard.header = open_and_read(shard);
      if (!shard.header) failed = index;
      if (index >= most_kept_open_) shard.file.close();
    });
  }

  Result<ShardFile> open_shard(const FoundShard& shard) const {
    const auto open_at = [&](const Url& path) { return ShardFile::open(shard.opener, path, stop_of(options_)); };
    if (shard.named_by == nullptr) return open_at(shard.path);
    const Url& index = shard.named_by->path;
    if (const std::optional<Url> link = with_query_of(index, shard.path)) {
      Result<ShardFile> file = open_at(*link);
      if (file || !is_refused_link(file.error())) return file;
      Result<ShardFile> bare = open_at(shard.path);  // The query may have been the index's own after all.
      return bare ? std::move(bare) : std::move(file);
    }
    Result<ShardFile> file = open_at(shard.path);
    if (file || file.error().code != Errc::permission_denied || !is_link_to_one_object(index)) return file;
    Error denied = file.error();
    denied.message += "; the index's link holds for the index alone, so give a list of links to the shards";
    return denied;
  }

  Result<Header> open_and_read(FoundShard& shard) const {
    if (shard.opener) {
      Result<ShardFile> file = open_shard(shard);
      if (!file) return file.error();
      shard.file = *std::move(file);
    }
    Result<Header> header = header_of(shard);
    // No checksum covers a header alone, so only a second reading tells whether it was damaged on the way.
    const bool is_malformed = !header && header.error().code == Errc::invalid_argument;
    if (is_malformed && shard.file.is_object()) return header_of(shard);
    return header;
  }

  Result<Header> header_of(FoundShard& shard) const {
    Result<Header> header = read_header(engine_, shard.file, shard.path, options_);
    if (!header || shard.named_by == nullptr) return header;
    const Status kept = hold_to_index(*header, shard.name, shard.promised, shard.named_by->index);
    if (!kept) return cannot_load(shard.named_by->path, kept.error());
    return header;
  }

  /// Drops stale copies of tensors that the index puts elsewhere. Those that it does not mention stay.
  static Status hold_to_index(Header& header, const std::string& shard, std::span<const std::string_view> promised,
                              const Index& index) {
    size_t kept = 0;
    std::erase_if(header.tensors, [&](const Tensor& tensor) {
      const auto listed = index.find(tensor.name);
      if (listed == index.end()) return false;
      kept += listed->second == shard ? 1 : 0;
      return listed->second != shard;
    });
    if (kept == promised.size()) return {};

    std::vector<std::string_view> present;
    present.reserve(header.tensors.size());
    for (const Tensor& tensor : header.tensors) present.emplace_back(tensor.name);
    std::ranges::sort(present);
    const auto is_present = [&](std::string_view name) { return std::ranges::binary_search(present, name); };
    const std::string_view missing = *std::ranges::find_if_not(promised, is_present);
    return damaged("the index puts tensor " + shown(missing) + " in " + shown(shard) + ", which does not have it");
  }

  const Engine& engine_;
  const Options& options_;
  const size_t most_kept_open_ = ShardFile::most_kept_open();
  std::shared_ptr<Backend> backend_;  // Of the path that is being added.
  std::deque<IndexFile> indexes_;     // The shards point into them.
  std::vector<FoundShard> shards_;
};

}  // namespace

Result<Survey> survey(const Engine& engine, std::span<const std::string> paths, const Options& options,
                      const std::shared_ptr<Backend>& backend) {
  Surveyor surveyor(engine, options);
  for (const std::string& text : paths) {
    const Url path(text);
    const Result<std::shared_ptr<Backend>> own = backend_for(path, backend);
    if (const Status added = own ? surveyor.add(path, *own) : own.error(); !added) return added.error();
  }
  return surveyor.finish();
}

}  // namespace headrace::safetensors
