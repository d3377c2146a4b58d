#include "tensors/sections.hpp"

#include "base/align.hpp"

namespace headrace::safetensors {
namespace {

Element element_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::bf16: return Element::bf16;
    case Dtype::f16: return Element::f16;
    case Dtype::f32: return Element::f32;
    case Dtype::f8_e4m3:
    case Dtype::f8_e4m3fnuz: return Element::f8_e4m3;
    case Dtype::f8_e5m2:
    case Dtype::f8_e5m2fnuz: return Element::f8_e5m2;
    default: return Element::opaque;
  }
}

/// One for each tensor that fills a tile, and one for each run of smaller tensors of the same element.
std::vector<Section> runs_of_tensors(std::span<const Tensor> tensors) {
  std::vector<Section> runs;
  bool last_is_small = false;
  for (const Tensor& tensor : tensors) {
    if (tensor.size_bytes == 0) continue;
    const Element element = element_of(tensor.dtype);
    const bool is_small = tensor.size_bytes < kTileBytes;
    if (!is_small || !last_is_small || runs.back().element != element) runs.push_back({0, element});
    runs.back().size_bytes += tensor.size_bytes;
    last_is_small = is_small;
  }
  return runs;
}

}  // namespace

std::vector<Section> sections_of(const Header& header, uint64_t file_bytes) {
  std::vector<Section> sections = {{header.tensors.empty() ? file_bytes : header.tensors.front().offset}};
  for (const Section& run : runs_of_tensors(header.tensors)) {
    const Element element = run.size_bytes < kTileBytes ? Element::opaque : run.element;
    if (element != Element::opaque || sections.back().element != Element::opaque) sections.push_back({0, element});
    sections.back().size_bytes += run.size_bytes;
  }
  return sections;
}

std::vector<Window> windows_of(std::span<const Section> sections, uint64_t most_bytes) {
  std::vector<Window> windows(1);
  for (Section rest : sections) {
    while (rest.size_bytes > 0) {
      Window& window = windows.back();
      const uint64_t room_bytes = most_bytes - window.size_bytes;
      const uint64_t taken_bytes = rest.size_bytes <= room_bytes ? rest.size_bytes : align_down(room_bytes, kTileBytes);
      if (taken_bytes == 0) {
        windows.push_back({.offset = window.offset + window.size_bytes});
        continue;
      }
      window.sections.push_back({taken_bytes, rest.element});
      window.size_bytes += taken_bytes;
      rest.size_bytes -= taken_bytes;
    }
  }
  return windows;
}

}  // namespace headrace::safetensors
