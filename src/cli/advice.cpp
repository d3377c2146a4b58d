#include "cli/advice.hpp"

#include <cerrno>
#include <optional>

namespace headrace::cli {
namespace {

/// The S3 client's errors all name their URL.
bool is_about_object(const Error& error) { return error.message.find("://") != std::string::npos; }

std::optional<std::string_view> advice_on_object(Errc code) {
  switch (code) {
    case Errc::not_found: return "check the name, and AWS_ENDPOINT_URL if the store is not AWS";
    case Errc::not_a_file: return "name an object; 'load' and 'copy -r' also take a prefix that ends in a slash";
    case Errc::permission_denied:
      return "check the credentials (AWS_ACCESS_KEY_ID, AWS_PROFILE), what they allow, and any AWS_CA_BUNDLE";
    case Errc::no_space: return "free some space or quota in the store";
    case Errc::io_error: return "check the network, the server, and AWS_ENDPOINT_URL if the store is not AWS";
    case Errc::busy: return "try again later, or with a lower HEADRACE_S3_CONNECTIONS";
    case Errc::truncated: return "try again when nothing is replacing the object";
    default: return std::nullopt;
  }
}

}  // namespace

std::string_view advice(const Error& error) {
  if (is_checksum_mismatch(error) && is_about_object(error)) {
    return "the object is damaged in the store, or on the way from it; upload it again from a good copy";
  }
  if (is_checksum_mismatch(error)) return "the file is damaged; get it again from a good copy";
  if (const auto hint = advice_on_object(error.code); hint && is_about_object(error)) return *hint;
  switch (error.system_error) {
    case EFBIG: return "raise the limit on file size (ulimit -f), or use a file system that takes larger files";
    case EROFS: return "choose a destination on a file system that is mounted for writing";
    case EMFILE: return "raise the limit on open files (ulimit -n)";
    case ENAMETOOLONG:
    case ENOTDIR:
    case ELOOP: return "check the path";
    default: break;
  }
  switch (error.code) {
    case Errc::not_found: return "check the path";
    case Errc::not_a_file: return "name a regular file; a source may also be a block device";
    case Errc::permission_denied: return "check the owner and mode of the file and of its folders (namei -l PATH)";
    case Errc::no_space: return "free some space or quota (df -h PATH), or choose another destination";
    case Errc::io_error: return "check the storage; the kernel's log (dmesg) may name the fault";
    case Errc::end_of_file:
    case Errc::truncated: return "try again when nothing is changing the file";
    case Errc::out_of_memory: return "free some memory, or choose another --device; 'headrace copy' needs very little";
    case Errc::no_gpu:
    case Errc::gpu_error: return "check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu";
    default: return "";
  }
}

}  // namespace headrace::cli
