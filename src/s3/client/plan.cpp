#include "s3/client/plan.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/align.hpp"

namespace headrace::s3 {
namespace {

// A request for less than this spends most of its time waiting for the first byte.
constexpr uint64_t kLeastPieceBytes = 2 * kMiB;

}  // namespace

std::vector<Fetch> plan_reads(std::span<const Want> wants, const ReadRules& rules) {
  std::vector<size_t> order(wants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t index) { return std::pair(address_of(wants[index].object), wants[index].offset); });

  // A short read is cut finer, so that it still gets every connection.
  uint64_t total_bytes = 0;
  for (const Want& want : wants) total_bytes += want.size_bytes;
  const uint64_t share_bytes = align_up(total_bytes / rules.connections, kMiB);
  const uint64_t piece_bytes = std::min(std::max(share_bytes, kLeastPieceBytes), rules.part_bytes);

  const auto is_small = [&](const Want& want) { return want.size_bytes < rules.merge_below_bytes; };
  const auto can_join = [&](const Fetch& fetch, const Want& want) {
    const Want& last = wants[fetch.back().want];
    if (last.object != want.object || want.offset < fetch.back().end()) return false;
    return !want.can_split ||
           (is_small(last) && is_small(want) && want.offset - fetch.back().end() < rules.merge_below_bytes &&
            want.offset + want.size_bytes - fetch.front().offset <= piece_bytes);
  };

  std::vector<Fetch> fetches;
  for (const size_t index : order) {
    const Want& want = wants[index];
    if (want.size_bytes > 0 && !fetches.empty() && can_join(fetches.back(), want)) {
      fetches.back().push_back({index, want.offset, want.size_bytes});
      continue;
    }
    const uint64_t step_bytes = want.can_split ? piece_bytes : want.size_bytes;
    for (uint64_t done = 0; done < want.size_bytes; done += step_bytes) {
      fetches.push_back({{index, want.offset + done, std::min(step_bytes, want.size_bytes - done)}});
    }
  }
  return fetches;
}

Result<PartPlan> plan_parts(uint64_t total_bytes, uint64_t preferred_part_bytes) {
  if (total_bytes > kMostParts * kLargestPutBytes) {
    return Error{Errc::invalid_argument, "an object has at most " + format_size(kMostParts * kLargestPutBytes)};
  }
  const uint64_t least_bytes = divide_up(total_bytes, kMostParts);
  return PartPlan{total_bytes, least_bytes > preferred_part_bytes ? align_up(least_bytes, kMiB) : preferred_part_bytes};
}

}  // namespace headrace::s3
