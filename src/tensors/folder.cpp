#include "tensors/folder.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "tensors/format.hpp"

namespace headrace::safetensors {
namespace {

constexpr std::string_view kExtension = ".safetensors";

/// Hidden files are left out, such as the "._model.safetensors" that macOS adds to a copy.
std::vector<std::string> ending_in(std::string_view suffix, std::vector<std::string> names) {
  std::erase_if(names, [&](const std::string& name) { return name.starts_with('.') || !name.ends_with(suffix); });
  return names;
}

/// With no index, only the names can show that a download is incomplete: "model-00001-of-00003.fp16.safetensors".
Status check_series(const std::vector<std::string>& files) {
  constexpr std::string_view kOf = "-of-";
  constexpr std::string_view kDigits = "0123456789";
  // The numbers that were found, by the text before them, the length of their series and the text after that.
  std::map<std::tuple<std::string_view, uint64_t, std::string_view>, std::set<uint64_t>> found;
  for (const std::string_view name : files) {
    const size_t of = name.rfind(kOf);
    if (of == std::string_view::npos) continue;
    const size_t begin = name.substr(0, of).find_last_not_of(kDigits) + 1;
    const size_t end = name.find_first_not_of(kDigits, of + kOf.size());
    if (name[end] != '.') continue;  // Such as a hash, which differs from shard to shard.
    const Result<uint64_t> number = parse_count(name.substr(begin, of - begin));
    const Result<uint64_t> length = parse_count(name.substr(0, end).substr(of + kOf.size()));
    if (number && length) found[{name.substr(0, begin), *length, name.substr(end)}].insert(*number);
  }
  for (const auto& [series, numbers] : found) {
    const uint64_t length = std::get<uint64_t>(series);
    const uint64_t first = numbers.contains(0) ? 0 : 1;
    const auto count =
        static_cast<uint64_t>(std::ranges::count_if(numbers, [&](uint64_t number) { return number - first < length; }));
    if (count == length) continue;
    return Error{Errc::not_found,
                 "the folder has only " + std::to_string(count) + " of " + std::to_string(length) + " shards", ENOENT};
  }
  return {};
}

}  // namespace

Result<std::vector<std::string>> choose_model_files(std::vector<std::string> names) {
  std::ranges::sort(names);
  for (const std::string usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::ranges::binary_search(names, usual)) return std::vector{usual};
  }
  std::vector<std::string> indexes = ending_in(".safetensors.index.json", names);
  if (indexes.size() == 1) return indexes;
  if (indexes.size() > 1) {
    return Error{Errc::invalid_argument,
                 "the folder has both " + shown(indexes[0]) + " and " + shown(indexes[1]) + "; name the one to load"};
  }
  std::vector<std::string> files = ending_in(kExtension, names);
  if (files.empty()) return Error{Errc::not_found, "the folder has no .safetensors file", ENOENT};
  if (const Status complete = check_series(files); !complete) return complete.error();
  return files;
}

}  // namespace headrace::safetensors
