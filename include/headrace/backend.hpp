#pragma once

// The seam between the engine and storage. The engine plans requests, runs them side by side, moves their bytes to and
// from the devices and counts them. A back end only opens things, and performs one request at a time on the thread that
// asks it to. Nothing here may throw, but for std::bad_alloc.

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "headrace/draft_file.hpp"
#include "headrace/request.hpp"

namespace headrace {

/// Names a reflected CRC that begins and ends by inverting, as those of zlib and S3 do.
struct CrcPolynomial {
  uint64_t reflected = 0;
  unsigned bits = 32;  ///< Or 64.
};

/// One run of bytes of a Storage, and the memory that they go to or come from. That may be scattered, and on a GPU, so
/// a back end reaches it only through these methods.
class StorageRequest {
 public:
  /// Fills host memory with the bytes from `offset` of the storage on.
  using Producer = std::function<Status(std::span<std::byte> into, uint64_t offset)>;
  using Consumer = std::function<void(std::span<const std::byte> bytes)>;

  struct Shape {
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
    uint64_t uncut_bytes = 0;       ///< Of the run that this was cut from.
    uint64_t call_bytes = 0;        ///< Of all the call's requests to this storage.
    bool has_gaps = false;          ///< Some of a read's bytes go nowhere: they lie between those that are wanted.
    bool is_self_checking = false;  ///< A read's bytes have checksums of their own, so it will not go to verify().
  };

  struct Span {
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
  };

  virtual const Shape& shape() const = 0;
  /// The buffers' and pages' own bytes of the storage, in order. It leaves out the gaps, and ranges that have gaps.
  virtual std::vector<Span> dense_spans() const = 0;
  virtual const StopCondition& stop() const = 0;

  /// For a read: asks for every byte once, in order.
  virtual Status fill(const Producer& produce) = 0;
  /// Shows what the memory holds for these bytes of the storage, in order. The request must have no gaps.
  virtual Status scan(uint64_t offset, uint64_t size_bytes, const Consumer& consume) const = 0;
  /// The CRC of what the memory holds for these bytes, if a GPU can compute it there. Otherwise scan() them.
  virtual std::optional<uint64_t> crc_in_place(const CrcPolynomial& polynomial, uint64_t offset,
                                               uint64_t size_bytes) const = 0;
  /// The memory, if it is in one piece and may be registered with a NIC.
  virtual std::optional<Buffer> contiguous() const = 0;

  /// For Storage::read() to leave something for Storage::verify().
  std::any note;

 protected:
  ~StorageRequest() = default;
};

/// Something open that is not a file of the kernel's, such as an object. File::serve() makes a File of it. Any number
/// of threads may use it at once.
class Storage {
 public:
  /// What it is, and how the engine should cut requests to it.
  struct Traits {
    std::string name;  ///< For errors and counters, so with no secret in it.
    uint64_t size_bytes = 0;
    Access access = Access::read;
    Metadata metadata;
    std::string version;  ///< Tells it from others that have had its name, as an ETag does. It may be empty.
    /// The same for all that stall together, such as the objects of one store. They share one quota of the engine's
    /// threads and pinned memory.
    const void* store = nullptr;
    unsigned parallel_requests = 1;
    /// The most that one request moves. Writes are cut at its multiples.
    uint64_t request_bytes = UINT64_MAX;
    /// Reads that are shorter than this share a request if they are closer than this.
    uint64_t join_below_bytes = 0;
  };

  virtual ~Storage() = default;
  virtual const Traits& traits() const = 0;

  /// Reads or writes all of the request, as the traits' access allows. The receipt has one leg.
  virtual Result<Receipt> perform(StorageRequest& request) = 0;
  /// Gets a call's reads once they have all succeeded, in rising order of offset. Says whether a checksum vouches for
  /// them. If it gives an error for which is_checksum_mismatch() holds, the engine performs them once more.
  virtual Result<bool> verify(std::span<StorageRequest* const> /*reads*/) { return false; }
};

/// Opens the names of one URL scheme, or paths. Any number of threads may use it at once.
class HEADRACE_API Backend {
 public:
  /// What is to replace a file or an object. One that is dropped leaves nothing.
  class Draft {
   public:
    virtual ~Draft() = default;
    /// Of a store that takes it in one request, writing this is also what publishes it.
    virtual File file() const = 0;
    /// Every byte must have been written.
    virtual Status publish(const StopCondition& stop) = 0;
    /// Drops it now. Returns `cause`, with a word on whatever could not be removed.
    virtual Error abandon(Error cause) { return cause; }
  };

  /// For s3://, https:// and http://, that of s3::Client::shared(), whose library this loads. Otherwise the file
  /// system's.
  static Result<std::shared_ptr<Backend>> of(std::string_view name);

  virtual ~Backend() = default;

  /// A folder, or a prefix that ends in a slash, is Errc::not_a_file.
  virtual Result<File> open(const std::string& name, const OpenOptions& options, const StopCondition& stop) = 0;
  virtual Result<std::unique_ptr<Draft>> create(const std::string& name, uint64_t size_bytes,
                                                const DraftOptions& options, const StopCondition& stop) = 0;
  /// The names directly inside a folder, without its own.
  virtual Result<std::vector<std::string>> list(const std::string& folder, const StopCondition& stop) = 0;
  /// It is no error if there is nothing of that name.
  virtual Status remove(const std::string& name, const StopCondition& stop) = 0;

  /// The same text for every spelling of a name, so that writes to it can be kept in order.
  virtual std::string canonical_name(const std::string& name) = 0;
  /// How many of a call's names to open or publish at once.
  virtual unsigned parallel_requests() const = 0;
};

/// Whether it starts with s3://, https:// or http://, in any case, and so names no file.
HEADRACE_API bool is_url(std::string_view name);

/// A number that changes in the child of every fork. State that records another belongs to an ancestor: its threads do
/// not exist here, its locks may be held for ever, and its sockets are in use.
HEADRACE_API uint32_t fork_generation();

}  // namespace headrace
