#pragma once

#include "io/storage_requests.hpp"

namespace headrace::io {

/// What a back end is given: part of a run. It borrows its arguments.
class RunRequest final : public StorageRequest {
 public:
  RunRequest(const StorageCall& call, os::OpenFile& file, std::span<const Segment> run, const Shape& shape);

  const Shape& shape() const override { return shape_; }
  std::vector<Span> dense_spans() const override;
  const StopCondition& stop() const override { return call_.options.stop; }
  Status fill(const Producer& produce) override;
  Status scan(uint64_t offset, uint64_t size_bytes, const Consumer& consume) const override;
  std::optional<uint64_t> crc_in_place(const CrcPolynomial& polynomial, uint64_t offset,
                                       uint64_t size_bytes) const override;
  std::optional<Buffer> contiguous() const override;

  os::OpenFile& file() const { return file_; }
  /// Those that have bytes in it.
  std::span<const Segment> segments() const { return segments_; }
  uint64_t end() const { return shape_.offset + shape_.size_bytes; }
  void set_call_bytes(uint64_t bytes) { shape_.call_bytes = bytes; }

  /// Has the back end or the unpacker do it.
  void perform();
  /// For a request that has been done with others.
  void finish(Result<Receipt> outcome);
  /// Only the first time has an effect.
  void tell_progress();
  void fail(Error cause) { outcome_ = std::move(cause); }
  const Result<Receipt>& outcome() const { return outcome_; }
  /// Whole once it has succeeded, if the call asks for checksums.
  const RequestChecksums& checksums() const { return checksums_; }

 private:
  /// Gets the bytes that pass through fill() and scan().
  void add_to_checksums(uint64_t offset, std::span<const std::byte> bytes) const;
  Status finish_checksums() const;
  Status transfer(Direction direction, uint64_t begin, uint64_t end, const UserFile& functions,
                  const TransferOptions& options) const;

  const StorageCall& call_;
  os::OpenFile& file_;
  std::span<const Segment> segments_;
  Shape shape_;
  Result<Receipt> outcome_ = Receipt();
  mutable RequestChecksums checksums_;
  bool told_progress_ = false;
};

}  // namespace headrace::io
