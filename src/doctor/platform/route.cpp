#include "doctor/platform/route.hpp"

#include <fmt/format.h>

#include "doctor/frame/kinds.hpp"

namespace headrace::doctor::platform {

RouteChoice route_of(const Facts& facts, const std::string& path) {
  const Thing* file = facts.find(kind::kFile, path);
  const auto host = [&](std::string_view key) { return value_of(facts, kind::kHost, key); };
  if (file == nullptr) return {"unknown", "the file itself was not examined"};
  if (file->has("error")) return {"none", std::string(file->text("error"))};
  if (file->text("type") == "special file") return {"none", "it is not a regular file or a block device"};
  if (!host("engine_error").empty()) return {"none", std::string(host("engine_error"))};
  if (host("cuda") != "yes" && (!host("cuda").empty() || facts.all(kind::kGpu).empty())) {
    return {"host", fmt::format("data goes to host memory, as no GPU can be used{}{}", host("cuda").empty() ? "" : ", ",
                                host("cuda"))};
  }

  const std::string_view refusal = host("peer_policy") == "off" ? "HEADRACE_PEER is off" : file->text("peer");
  if (host("peer_policy") == "require") {
    if (refusal == "yes")
      return {"peer", "HEADRACE_PEER requires DMA between storage and GPU, and the drivers serve it"};
    return {"none", fmt::format("HEADRACE_PEER requires the peer route, but {}", refusal)};
  }
  if (file->text("direct_io") == "no") return {"cached", "the file system has no direct I/O"};
  if (host("cache_policy") == "keep") return {"cached", "HEADRACE_CACHE is keep"};
  const std::string_view warm =
      host("cache_policy") == "bypass" ? "" : "; data in the page cache goes by the cached route";
  if (refusal == "yes") return {"peer", fmt::format("the drivers serve DMA between this storage and the GPU{}", warm)};
  return {"direct", fmt::format("O_DIRECT staged through pinned memory, because {}{}", refusal, warm)};
}

}  // namespace headrace::doctor::platform
