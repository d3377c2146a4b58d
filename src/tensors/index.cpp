#include "base/encoding.hpp"
#include "base/text.hpp"
#include "tensors/format.hpp"
#include "tensors/json.hpp"

namespace headrace::safetensors {
namespace {

/// Only the name is judged. Where a symbolic link leads is up to the folder's owner, and hub caches are made of them.
bool stays_inside(std::string_view path) {
  if (path.empty() || path.starts_with('/') || path.find_first_of({"\\\0", 2}) != std::string_view::npos) return false;
  while (!path.empty()) {
    if (take_until(path, '/') == "..") return false;
  }
  return true;
}

class IndexReader final : public JsonVisitor {
 public:
  Status visit(const JsonValue& value) override {
    if (value.depth == 1) in_map_ = value.key == "weight_map" && value.kind == JsonValue::Kind::object;
    if (value.depth != 2 || !in_map_) return {};

    if (value.kind != JsonValue::Kind::string) return damaged("the index names no file for " + shown(value.key));
    std::string_view file = value.text;
    while (file.starts_with("./")) file.remove_prefix(2);
    if (!stays_inside(file)) return damaged("the shard name " + shown(value.text) + " leaves the folder");
    if (!index_.emplace(value.key, file).second) return damaged("the index has " + shown(value.key) + " twice");
    return {};
  }

  Result<Index> finish() {
    if (index_.empty()) return damaged("the index has no weight_map with tensors in it");
    return std::move(index_);
  }

 private:
  Index index_;
  bool in_map_ = false;
};

}  // namespace

Result<Index> parse_index(std::string_view text) {
  if (text.empty()) return damaged("the index is empty");
  const std::string utf8 = as_utf8(std::string(text));  // Windows PowerShell saves UTF-16.
  IndexReader reader;
  if (const Status walked = walk_json(utf8, "the index", reader); !walked) {
    const bool looks_like_json = utf8.find('{') < 64;
    return looks_like_json ? walked.error() : recognise_impostor(utf8).value_or(walked.error());
  }
  return reader.finish();
}

}  // namespace headrace::safetensors
