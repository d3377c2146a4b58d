#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/backend.hpp"
#include "headrace/engine.hpp"
#include "headrace/s3/settings.hpp"

namespace headrace::rdma {
class Client;
}

namespace headrace::s3 {

class S3Backend;

// Objects are read and written by the engine, with its types.
using headrace::is_url;
using headrace::Options;
using headrace::ReadRange;
using headrace::Reason;
using headrace::Receipt;
using headrace::Route;

/// An object as it was when it was opened. If it is replaced, reading it is Errc::truncated and never a mix of the two.
/// It is a File to the engine, so it can also be read in the background, on a stream, or into pages. Copies are cheap,
/// and any thread may use one.
class HEADRACE_API Object {
 public:
  /// No object. Reading it is an error, not a crash.
  Object() = default;

  operator const File&() const { return file_; }
  explicit operator bool() const { return static_cast<bool>(file_); }
  std::string name() const;  ///< The URL without what may be secret, as errors give it.
  uint64_t size() const;
  std::string etag() const;  ///< With its quotes. Empty if the server gave none.
  Metadata metadata() const;

 private:
  friend class Client;
  explicit Object(File file) : file_(std::move(file)) {}
  File file_;
};

/// The totals of a client's own calls since it was made, or since the process was forked.
struct Stats {
  Receipt reads;  ///< Of all that succeeded, added up. Their device means nothing.
  Receipt writes;
  uint64_t requests = 0;   ///< Every try of every kind, those that the engine made through backend() too.
  uint64_t fallbacks = 0;  ///< Ranges and uploads with a leg for which is_fallback() holds.
  uint64_t failures = 0;   ///< Ranges and uploads that ended in an error.
};

/// A line of a listing.
struct Entry {
  std::string url;  ///< "s3://bucket/key". That of a folder ends in a slash.
  bool is_folder = false;
  uint64_t size = 0;
  std::string etag;
  std::chrono::sys_seconds modified;
};

enum class Depth {
  one_level,  ///< What lies beyond the next slash is summed up as a folder.
  all,
};

/// Gets a page of a listing, and says whether to go on.
using PageVisitor = std::function<bool(std::vector<Entry> page, bool is_last)>;

/// What a store's checksum says of two runs of bytes.
enum class Match {
  same,
  different,
  unknown,  ///< The store keeps nothing that would tell.
};

/// An object that is written in pieces, for one that is not in memory all at once. It appears only when publish()
/// succeeds, and an Upload that is dropped is aborted.
class HEADRACE_API Upload {
 public:
  uint64_t part_bytes() const;
  /// Whole parts, in any order and from any threads: it must begin on a multiple of part_bytes(), and end on one or at
  /// the end of the object. After an error the same bytes may be written again.
  Result<Receipt> write(uint64_t offset, ConstBuffer buffer, const Options& options = {}) const;
  /// Every byte must have been written.
  Status publish(const Options& options = {});

 private:
  friend class Client;
  Upload(std::shared_ptr<S3Backend> backend, std::unique_ptr<Backend::Draft> draft);
  std::shared_ptr<S3Backend> backend_;
  std::unique_ptr<Backend::Draft> draft_;
};

/// Moves bytes between objects and GPU or host memory: by RDMA where the server takes our token, and otherwise by
/// parallel HTTP requests.
///
///     auto client = headrace::s3::Client::shared();
///     auto object = client->open("s3://models/llama/model.safetensors");
///     auto receipt = client->read(*object, 0, {gpu_pointer, object->size()});
///
/// In "s3://bucket/key" the key is taken as it stands. An https:// or http:// URL, presigned or plain, is sent as it is
/// and with no credentials.
///
/// A call that reads a whole s3:// object, in one range or in several, verifies the checksum that the store keeps with
/// it. If they differ it reads once more, and then fails with an error for which is_checksum_mismatch() holds.
///
/// A range succeeds whole or gives an error. After an error the bytes inside the range are unspecified; bytes outside
/// it never change. Once a call has returned, either way, neither we nor the server can touch its buffers.
///
/// A Client is a handle: copies share connections and credentials. Any thread may call any method, and so may a forked
/// child. Only std::bad_alloc is ever thrown.
class HEADRACE_API Client {
 public:
  /// The process's client, on Engine::shared() with Settings::from_environment(). Once a variable that those come from
  /// has changed, it gives a new client. Handles that it gave before keep their settings.
  static Result<Client> shared();
  static Result<Client> create(Engine engine, const Settings& settings);
  /// The same with an RDMA client of the caller's, in place of one with the environment's settings.
  static Result<Client> create(Engine engine, const Settings& settings, const rdma::Client& rdma);

  /// For Source and safetensors::Model, to reach this client's store.
  std::shared_ptr<Backend> backend() const;

  Result<Object> open(std::string_view url, const Options& options = {}) const;
  /// An object of a listing, to be read whole, in any number of calls: see OpenOptions::verify_across_calls. One of
  /// less than 256 KiB is fetched and verified here, which saves one request of two.
  Result<Object> open_listed(const Entry& entry, const Options& options = {}) const;

  Result<Receipt> read(const Object& object, uint64_t offset, Buffer buffer, const Options& options = {}) const;
  /// Many ranges, of any objects and devices, far faster than one by one: small neighbours share a request. Each has
  /// its own result, and one that fails does not stop the others.
  std::vector<Result<Receipt>> read(std::span<const ReadRange> ranges, const Options& options = {}) const;

  /// Makes or replaces an object. After an error the key holds the old object or the new one, whole.
  Result<Receipt> write(std::string_view url, ConstBuffer buffer, const Options& options = {}) const;
  /// The same, of these buffers end to end. Metadata is for s3:// only.
  Result<Receipt> write(std::string_view url, std::span<const ConstBuffer> buffers, const Options& options = {},
                        const Metadata& metadata = {}) const;
  /// For an s3:// object that commits others, such as a manifest. A store may carry out a write long after its sender
  /// was killed or gave up. This one it then refuses, if the key has changed meanwhile. It is one PUT by HTTP.
  Status write_fenced(std::string_view url, std::string_view bytes, const Options& options = {}) const;
  /// For s3:// only.
  Result<Upload> start_upload(std::string_view url, uint64_t size_bytes, const Options& options = {},
                              const Metadata& metadata = {}) const;

  /// Whatever begins with "s3://bucket/prefix", in the order of the keys.
  Result<std::vector<Entry>> list(std::string_view url, Depth depth = Depth::all, const Options& options = {}) const;
  /// The same a page at a time, on this thread, so that memory does not grow with the count. Each page is in order.
  Status list_pages(std::string_view url, Depth depth, const PageVisitor& visit, const Options& options = {}) const;
  /// Removing what is not there is a success.
  Status remove(std::string_view url, const Options& options = {}) const;

  /// Whether an s3:// object holds the same bytes as a file. Match::same takes a SHA checksum or the MD5 in the ETag:
  /// a CRC can only show a difference. It reads all of the file and none of the object, whose parts may be of any
  /// sizes.
  Result<Match> compare(std::string_view url, const File& file, const Options& options = {}) const;
  /// The same with another object, which it reads only if the two have no SHA or MD5 of one kind.
  Result<Match> compare(std::string_view url, std::string_view other_url, const Options& options = {}) const;

  const Settings& settings() const;
  Stats stats() const;

 private:
  explicit Client(std::shared_ptr<S3Backend> backend) : backend_(std::move(backend)) {}
  std::shared_ptr<S3Backend> backend_;
};

}  // namespace headrace::s3
