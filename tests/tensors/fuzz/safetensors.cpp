// Takes its input for a file, plain or packed, for the JSON of a header, and for an index. Whatever is accepted must be
// safe to load. tests/tensors/golden has a seed.
//
//     clang++-22 -std=c++20 -O1 -fsanitize=fuzzer,address,undefined -DFMT_HEADER_ONLY -Iinclude -Isrc
//         tests/tensors/fuzz/safetensors.cpp src/tensors/{format,header,index,json,packed_file,plan}.cpp
//         src/base/{encoding,printable,text}.cpp -Lbuild/dev/lib -Wl,-rpath,build/dev/lib -lheadrace

#include "headrace/safetensors.hpp"

#include <cstdlib>
#include <filesystem>

#include "tensors/packed_file.hpp"

namespace {

namespace st = headrace::safetensors;

void insist(bool condition) {
  if (!condition) std::abort();
}

void check_slices(const st::Tensor& tensor) {
  for (size_t dimension = 0; dimension < tensor.shape.size(); ++dimension) {
    const uint64_t length = tensor.shape[dimension];
    const headrace::Result<headrace::Strided> runs =
        st::plan(tensor, st::Slice{dimension, length / 3, length - length / 4});
    if (!runs) continue;
    insist(runs->offset >= tensor.offset && runs->size_bytes() <= tensor.size_bytes);
    insist(runs->offset + (runs->count - 1) * runs->stride_bytes + runs->run_bytes <=
           tensor.offset + tensor.size_bytes);
  }
}

void check_file(std::string_view start, uint64_t file_bytes) {
  const headrace::Result<st::Header> header = st::parse_header(start, file_bytes);
  if (!header) return insist(!header.error().message.empty());
  uint64_t end = *st::header_bytes(start, file_bytes);
  for (const st::Tensor& tensor : header->tensors) {
    auto bits = static_cast<long double>(st::bits_of(tensor.dtype));
    for (const uint64_t length : tensor.shape) bits *= static_cast<long double>(length);
    insist(tensor.offset == end && bits == 8.0L * static_cast<long double>(tensor.size_bytes));
    end += tensor.size_bytes;
    check_slices(tensor);
  }
  insist(end == file_bytes);
}

void check_packed(std::string_view file) {
  if (!st::is_packed(file)) return;
  insist(!st::header_bytes(file, UINT64_MAX));
  if (!st::check_preamble(file)) return;
  const std::string_view end = file.substr(file.size() - std::min<size_t>(file.size(), st::kFooterBytes));
  const headrace::Result<st::Footer> footer = st::parse_footer(end, file.size());
  if (!footer) return;
  insist(footer->tiles_bytes < file.size() && footer->index_bytes < file.size());
  insist(footer->index_offset() + footer->index_bytes + st::kFooterBytes == file.size());
  const auto index = st::parse_tile_index(file.substr(footer->index_offset(), footer->index_bytes), *footer);
  insist(!index || index->packed_bytes() == footer->tiles_bytes);
}

void check_index(std::string_view text) {
  const headrace::Result<st::Index> index = st::parse_index(text);
  if (!index) return;
  for (const auto& [tensor, file] : *index) {
    insist((std::filesystem::path("/model") / file).lexically_normal().native().starts_with("/model"));
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  check_file(input, size);
  check_packed(input);
  check_index(input);

  // With the right length in front, a change of the text is not refused for that alone.
  std::string start;
  for (size_t i = 0; i < 8; ++i) start += static_cast<char>(size >> (8 * i));
  start += input;
  for (const uint64_t data_bytes : {0, 48}) check_file(start, start.size() + data_bytes);
  return 0;
}
