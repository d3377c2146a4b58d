#include "s3/client/verifier.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::s3 {
namespace {

uint64_t end_of(const StorageRequest& request) { return request.shape().offset + request.shape().size_bytes; }

std::vector<Extent> extents_of(std::span<StorageRequest* const> reads) {
  std::vector<Extent> all;
  for (const StorageRequest* read : reads) {
    if (const auto* extents = std::any_cast<std::vector<Extent>>(&read->note)) {
      all.insert(all.end(), extents->begin(), extents->end());
    }
  }
  return all;
}

/// The sets of reads that each make up the whole, end to end. One call may fill several GPUs with the same object.
std::vector<std::vector<StorageRequest*>> wholes_among(std::span<StorageRequest* const> reads, uint64_t size_bytes) {
  std::multimap<uint64_t, std::vector<StorageRequest*>> chains;  // From offset 0 on, by where they end so far.
  for (StorageRequest* read : reads) {
    if (read->shape().offset == 0) chains.emplace(0, std::vector<StorageRequest*>());
    auto chain = chains.extract(read->shape().offset);
    if (!chain) continue;
    chain.mapped().push_back(read);
    chain.key() = end_of(*read);
    chains.insert(std::move(chain));
  }
  std::vector<std::vector<StorageRequest*>> wholes;
  while (auto whole = chains.extract(size_bytes)) wholes.push_back(std::move(whole.mapped()));
  return wholes;
}

}  // namespace

Verifier::Verifier(const Version& version, bool across_calls) : version_(version) {
  if (across_calls && version.checksum && can_combine(version.checksum->algorithm)) {
    combiner_ = std::make_unique<CrcCombiner>(*version.checksum);
  }
}

std::optional<ExtentBuilder> Verifier::start_crc(const StorageRequest& request) const {
  const StorageRequest::Shape& shape = request.shape();
  const bool may_be_whole = combiner() != nullptr || shape.call_bytes >= version_.size_bytes;
  if (shape.is_self_checking || !may_be_whole || !version_.checksum || !can_combine(version_.checksum->algorithm))
    return std::nullopt;
  // Across calls a gap must not count: it would vouch for the same bytes as another call gave them to the caller.
  if (combiner() != nullptr) return ExtentBuilder(*version_.checksum, shape.offset, request.dense_spans());
  return ExtentBuilder(*version_.checksum, shape.offset, {{StorageRequest::Span{shape.offset, shape.size_bytes}}});
}

void Verifier::keep_crc(StorageRequest& request, const ExtentBuilder& builder) {
  request.note = std::vector(builder.extents().begin(), builder.extents().end());
}

Result<bool> Verifier::verify(Store& store, Reads reads) const {
  if (!version_.checksum) return false;
  const Result<Comparison> comparison =
      combiner() != nullptr ? compare_across_calls(reads) : compare_within_call(reads);
  if (!comparison) return comparison.error();
  if (*comparison != Comparison::mismatch) return *comparison == Comparison::match;

  // If the parts are uneven we cut the bytes at the wrong places, and the mismatch says nothing.
  Result<bool> even = version_.has_even_parts(store, reads.front()->stop());
  if (!even || !*even) return even;
  return Error{Errc::io_error,
               fmt::format("the object does not match the {} checksum that the store keeps with it",
                           name_of(version_.checksum->algorithm)),
               EBADMSG};
}

Result<Comparison> Verifier::compare_across_calls(Reads reads) const {
  std::string prefix;
  const StorageRequest::Shape& first = reads.front()->shape();
  if (reads.size() == 1 && first.offset == 0 && !first.has_gaps &&
      first.size_bytes <= CrcCombiner::kLongestPrefixBytes) {
    const Status kept = reads.front()->scan(0, first.size_bytes, [&](std::span<const std::byte> bytes) {
      prefix.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
    if (!kept) return kept.error();
  }
  const Comparison comparison = combiner()->add(extents_of(reads), std::move(prefix));
  // Of reads that overlap, only one has counted.
  const auto overlap = [](const StorageRequest* left, const StorageRequest* right) {
    return end_of(*left) > right->shape().offset;
  };
  const bool all_counted = std::ranges::adjacent_find(reads, overlap) == reads.end();
  return comparison == Comparison::match && !all_counted ? Comparison::incomplete : comparison;
}

Result<Comparison> Verifier::compare_within_call(Reads reads) const {
  const StoredChecksum& checksum = version_.checksum.value();
  size_t matched = 0;
  for (const std::vector<StorageRequest*>& whole : wholes_among(reads, version_.size_bytes)) {
    Result<Comparison> comparison =
        can_combine(checksum.algorithm) ? CrcCombiner(checksum).add(extents_of(whole)) : compare_hashes(whole);
    if (!comparison || *comparison == Comparison::mismatch) return comparison;
    if (*comparison == Comparison::match) matched += whole.size();
  }
  return matched == reads.size() ? Comparison::match : Comparison::incomplete;
}

/// SHA digests cannot be combined, so they take a pass over the memory.
Result<Comparison> Verifier::compare_hashes(Reads whole) const {
  const StoredChecksum& checksum = version_.checksum.value();
  const uint64_t part_bytes = checksum.parts.part_bytes;
  protocol::Checksum hash(checksum.algorithm);
  std::vector<std::string> digests;
  for (const StorageRequest* read : whole) {
    if (read->shape().has_gaps) return Comparison::incomplete;
    for (uint64_t offset = read->shape().offset; offset < end_of(*read);) {
      const uint64_t size_bytes = std::min(end_of(*read) - offset, part_bytes - offset % part_bytes);
      const Status scanned =
          read->scan(offset, size_bytes, [&](std::span<const std::byte> bytes) { hash.update(bytes); });
      if (!scanned) return scanned.error();
      offset += size_bytes;
      if (offset % part_bytes == 0 || offset == version_.size_bytes) digests.push_back(hash.finish());
    }
  }
  return checksum.matches(digests) ? Comparison::match : Comparison::mismatch;
}

}  // namespace headrace::s3
