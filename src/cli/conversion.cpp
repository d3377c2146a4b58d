#include "cli/conversion.hpp"

namespace headrace::cli {

Result<PackedSizes> Conversion::run(const Url& source, const Url& destination, std::stop_token stop,
                                    std::function<void(uint64_t)> on_progress, CreateFile create_file) const {
  Options options = target.options;
  options.stop = std::move(stop);
  options.on_progress = std::move(on_progress);
  const auto convert = kind == Kind::pack ? safetensors::pack : safetensors::unpack;
  const Result<safetensors::PackReceipt> receipt =
      convert(target.engine, source.text_with_secrets(), destination.text_with_secrets(),
              {.device = target.device, .create_file = std::move(create_file)}, options, nullptr);
  if (!receipt) return receipt.error();
  return PackedSizes{receipt->original_bytes, kind == Kind::pack ? receipt->written_bytes : receipt->source_bytes};
}

}  // namespace headrace::cli
