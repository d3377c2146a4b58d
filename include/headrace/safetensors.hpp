#pragma once

// Reads and writes models in the safetensors format.
//
//     auto model = headrace::safetensors::Model::open(engine, "Llama-3.1-8B");
//     const auto* tensor = model->find("lm_head.weight");
//     auto memory = engine.allocate(headrace::Device::cuda(0), tensor->size_bytes);
//     const headrace::safetensors::Request request{tensor, memory->buffer()};
//     auto loaded = model->read({&request, 1});
//
// No file is trusted. A damaged one is Errc::invalid_argument with the system error EBADMSG, and the message has the
// cause. An object that does not match its checksum gives an error for which is_checksum_mismatch() holds.
//
// A file may be packed: see pack(). It is known by its content and read like any other, with the offsets and sizes of
// its original. Damage to its tiles or their index is an error for which is_checksum_mismatch() holds too.
//
// A name is a path or a URL. With no `backend`, each has Backend::of(name); pass s3::Client::backend() to reach the
// store of a client of your own.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/backend.hpp"
#include "headrace/engine.hpp"
#include "headrace/units.hpp"

namespace headrace::safetensors {

using headrace::Metadata;

// The format, as pure functions.

inline constexpr uint64_t kMaxHeaderBytes = 100'000'000;  ///< Of an index too.
inline constexpr size_t kMaxDimensions = 64;

// clang-format off
enum class Dtype : uint8_t {
  boolean, f4, f6_e2m3, f6_e3m2, u8, i8, f8_e5m2, f8_e4m3, f8_e8m0, f8_e4m3fnuz, f8_e5m2fnuz,
  i16, u16, f16, bf16, i32, u32, f32, c64, f64, i64, u64,
};
// clang-format on

/// As a header has it, such as "BF16".
HEADRACE_API std::string_view to_string(Dtype dtype);
HEADRACE_API std::optional<Dtype> parse_dtype(std::string_view text);
HEADRACE_API unsigned bits_of(Dtype dtype);

struct Tensor {
  std::string name;
  Dtype dtype = Dtype::u8;
  std::vector<uint64_t> shape;  ///< Empty for a scalar.
  uint64_t offset = 0;          ///< From the start of the file.
  uint64_t size_bytes = 0;
  size_t shard = 0;  ///< In a Model, which of its shards() holds the tensor.
};

struct Header {
  std::vector<Tensor> tensors;  ///< In the file's order. They fill the rest of it, with no gap and no overlap.
  std::optional<Metadata> metadata;
};

/// How many bytes the header takes, its length field included. `start` is the file's first 8 bytes or more; with 64,
/// a file of another kind can be named.
HEADRACE_API Result<uint64_t> header_bytes(std::string_view start, uint64_t file_bytes);
/// `start` holds at least header_bytes().
HEADRACE_API Result<Header> parse_header(std::string_view start, uint64_t file_bytes);

/// Whether a file that starts with these 8 bytes or more is packed. The two functions above refuse such a file.
HEADRACE_API bool is_packed(std::string_view start);

/// For each tensor's name, the file that holds it. Those are relative paths that stay inside the index's folder.
using Index = std::map<std::string, std::string>;
HEADRACE_API Result<Index> parse_index(std::string_view text);

// The plan.

/// The elements from `start` up to `stop` along one dimension, and all along the others.
struct Slice {
  size_t dimension = 0;
  uint64_t start = 0;
  uint64_t stop = 0;
};

/// Where a tensor, or a slice of it, lies in its file. Runs that touch are joined.
HEADRACE_API Result<Strided> plan(const Tensor& tensor, const std::optional<Slice>& slice = std::nullopt);

// Reading.

struct Shard {
  std::string path;  ///< Of a link, without its password and query.
  std::optional<Metadata> metadata;
  /// Tells it from others that have had its name: a file's size and modification time, or an object's ETag. Empty if
  /// the server gave none.
  std::string version;
  bool is_packed = false;
};

struct Request {
  const Tensor* tensor = nullptr;  ///< One of the model's own.
  Buffer buffer;                   ///< Of just the size of the tensor or its slice, on any device.
  std::optional<Slice> slice;
  /// For memory with strides. Then `buffer` is only the first item, and these lay out the rest as in an Array.
  std::vector<Dimension> dimensions;
};

/// The checked headers of one model's files, which stay open. Copies share them, and any thread may use one.
///
/// Files past a quarter of RLIMIT_NOFILE are closed, and opened again for each read. That fails if they were replaced.
class HEADRACE_API Model {
 public:
  /// Takes a safetensors file, an index (*.json) or a folder. Of a folder it takes the index, which is
  /// model.safetensors.index.json or else the only *.safetensors.index.json; or else model.safetensors; or else every
  /// *.safetensors. A single file beside a whole set of other shards is an error, since either may be stale. Beside an
  /// index whose shards are gone, it is the model.
  static Result<Model> open(const Engine& engine, const std::string& path, const Options& options = {},
                            const std::shared_ptr<Backend>& backend = nullptr);
  /// Several of those as one model. No name may be in two of them.
  static Result<Model> open(const Engine& engine, std::span<const std::string> paths, const Options& options = {},
                            const std::shared_ptr<Backend>& backend = nullptr);

  std::span<const Shard> shards() const;
  /// In the order of their bytes, which is the fastest to read them in.
  std::span<const Tensor> tensors() const;
  /// Null if there is none.
  const Tensor* find(std::string_view name) const;

  /// Fills all the buffers, or gives the first error. Nothing is read unless every request is sound and no two buffers
  /// overlap. A file that has been written to since open() is Errc::truncated, and never a mix of two versions.
  ///
  /// The read that brings an object's last unread byte verifies its CRC. After a mismatch the header and the tensors of
  /// earlier reads may be wrong too, so open the model again.
  Status read(std::span<const Request> requests, const Options& options = {}) const;

 private:
  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// Writing.

/// A tensor to be saved, from any device.
struct Entry {
  std::string name;
  Dtype dtype = Dtype::u8;
  std::vector<uint64_t> shape;
  ConstBuffer data;
  /// For memory with strides. Then `data` is only the first item, and these lay out the rest as in an Array.
  std::vector<Dimension> dimensions;
};

/// A file is its header and then the tensors, end to end.
struct Layout {
  std::string header;
  std::vector<const Entry*> entries;  ///< Those that were given, in the file's order.
};

/// Every tensor comes to lie on a multiple of its element's size, and as many large ones as can on page boundaries.
HEADRACE_API Result<Layout> lay_out(std::span<const Entry> entries, const std::optional<Metadata>& metadata);

/// The file appears, or replaces the old one, only when it is whole and synced. Unless a cache policy says otherwise,
/// large tensors go around the page cache, since the sync would have to wait for the disk anyway. A symbolic link is
/// replaced, not followed: in a Hugging Face cache it leads to a file that other revisions share. A path that
/// ends in a slash is a folder or a prefix, and gets a model.safetensors. It lands after earlier writes to that name.
HEADRACE_API Status save(const Engine& engine, const std::string& path, std::span<const Entry> entries,
                         const std::optional<Metadata>& metadata = std::nullopt, const Options& options = {},
                         const std::shared_ptr<Backend>& backend = nullptr);

// Packing.

struct PackOptions {
  Device device;  ///< It holds the bytes on their way, and does the work. Every device gives the same file.
  /// How much of the original is handled at a time, at least kTileBytes. It does not change the file either. A call
  /// takes five times as much of the device's memory, and for an object's upload up to a part for each connection more.
  uint64_t window_bytes = 64 * kMiB;
  /// If set, it makes the empty draft for a destination that is a path, as DraftFolder::create() does.
  std::function<Result<std::unique_ptr<Backend::Draft>>()> create_file;
};

/// What pack() or unpack() did.
struct PackReceipt {
  uint64_t source_bytes = 0;
  uint64_t original_bytes = 0;  ///< The same as source_bytes, unless the source was packed.
  uint64_t written_bytes = 0;
};

/// Writes one safetensors file again, smaller and with no loss. docs/packing.md says who can read the result. A source
/// that is packed already is verified, and packed anew from its original.
///
/// The destination appears as with save(), and only if the source has not changed meanwhile. It may be the source. A
/// new file gets the source's permissions. An object's size must be known before its upload, so for a URL the source is
/// read and packed twice. `backend` is for whichever names are URLs.
///
/// Options::on_progress is called on this thread, with counts that add up to the source's size.
HEADRACE_API Result<PackReceipt> pack(const Engine& engine, const std::string& source, const std::string& destination,
                                      const PackOptions& packing = {}, const Options& options = {},
                                      const std::shared_ptr<Backend>& backend = nullptr);
/// Writes the original of a packed file, byte for byte, in the same way but in one pass. A safetensors file that is not
/// packed is copied.
HEADRACE_API Result<PackReceipt> unpack(const Engine& engine, const std::string& source, const std::string& destination,
                                        const PackOptions& packing = {}, const Options& options = {},
                                        const std::shared_ptr<Backend>& backend = nullptr);

}  // namespace headrace::safetensors
