#pragma once

#include "headrace/safetensors.hpp"
#include "tensors/shard_file.hpp"

namespace headrace::safetensors {

/// Bytes of a shard, and the memory that they fill.
struct ShardRange {
  const ShardFile* shard = nullptr;
  Strided stored;
  Array memory;
};

/// Fills all of the memory or gives the first error. It is one call of the engine, unless many of the shards have to be
/// opened again. A file that has changed since it was first opened is an error.
Status read_shards(const Engine& engine, std::span<const ShardRange> ranges, Options options);

/// Extends `start`, which holds the first bytes of the file.
Status read_up_to(const Engine& engine, const ShardFile& file, uint64_t end, std::string& start,
                  const Options& options);

/// Reads and checks the header. A file that turns out to be packed is opened as such, and gives that of its original.
Result<Header> read_header(const Engine& engine, ShardFile& file, const Url& path, const Options& options);

Error cannot_load(const Url& path, const Error& cause);

}  // namespace headrace::safetensors
