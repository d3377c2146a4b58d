#include "compat/fixture.hpp"

#include <unistd.h>

#include <cstring>

#include "compat/cufile/library.hpp"

namespace headrace::test {
namespace {

ServedFile* begin_call(const void* handle) {
  auto* file = static_cast<ServedFile*>(const_cast<void*>(handle));
  ++file->calls;
  EXPECT_TRUE(eventually([&] { return !file->stalls; }));
  errno = file->error;
  return file->error == 0 ? file : nullptr;
}

ssize_t read_served(const void* handle, char* into, size_t size, off_t offset, const cufileRDMAInfo_t* /*rdma*/) {
  const ServedFile* file = begin_call(handle);
  if (file == nullptr) return -1;
  if (static_cast<size_t>(offset) >= file->bytes.size()) return 0;
  size = std::min({size, file->most_bytes, file->bytes.size() - offset});
  std::memcpy(into, file->bytes.data() + offset, size);
  return static_cast<ssize_t>(size);
}

ssize_t write_served(const void* handle, const char* from, size_t size, off_t offset,
                     const cufileRDMAInfo_t* /*rdma*/) {
  ServedFile* file = begin_call(handle);
  if (file == nullptr) return -1;
  const auto bytes = std::as_bytes(std::span(from, std::min(size, file->most_bytes)));
  splice(file->bytes, offset, Bytes(bytes.begin(), bytes.end()));
  return static_cast<ssize_t>(bytes.size());
}

constexpr CUfileFSOps_t kServedOperations = {.read = read_served, .write = write_served};

}  // namespace

CuFileTest::CuFileTest() = default;
CuFileTest::~CuFileTest() = default;

void CuFileTest::SetUp() {
  EngineTest::SetUp();
  const auto variable = [this](const char* name) {
    const auto found = variables_.find(name);
    return found != variables_.end() ? found->second.c_str() : nullptr;
  };
  library_ = std::make_unique<cufile::Library>(
      cufile::Surroundings{[this] { return Result<Engine>(engine()); }, variable, scratch().folder()});
  cufile::Library::install(library_.get());
}

void CuFileTest::TearDown() {
  stop_engine();
  cufile::Library::install(nullptr);
  library_.reset();
  for (const int descriptor : descriptors_) EXPECT_EQ(close(descriptor), 0) << "the descriptor is the program's";
  EngineTest::TearDown();
}

void CuFileTest::keep_log(const std::string& level) {
  set_variable("CUFILE_LOGGING_LEVEL", level);
  set_variable("CUFILE_LOGFILE_PATH", scratch().put_text("test.log", ""));
}

std::string CuFileTest::log() const { return text_of(scratch().path("test.log")); }

int CuFileTest::open_descriptor(const std::string& path, int flags) {
  return descriptors_.emplace_back(open(path.c_str(), flags | O_CLOEXEC));
}

CUfileOpError CuFileTest::try_register(int descriptor, CUfileHandle_t* handle) {
  CUfileDescr_t description{.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD, .handle = {.fd = descriptor}};
  CUfileHandle_t unwanted = nullptr;
  return cuFileHandleRegister(handle != nullptr ? handle : &unwanted, &description).err;
}

CUfileHandle_t CuFileTest::handle_of(const std::string& path, int flags) {
  CUfileHandle_t handle = nullptr;
  EXPECT_EQ(try_register(open_descriptor(path, flags), &handle), CU_FILE_SUCCESS);
  return handle;
}

CUfileHandle_t CuFileTest::handle_of(ServedFile& file) {
  CUfileDescr_t description{CU_FILE_HANDLE_TYPE_USERSPACE_FS, {.handle = &file}, &kServedOperations};
  CUfileHandle_t handle = nullptr;
  EXPECT_OK(cuFileHandleRegister(&handle, &description));
  return handle;
}

std::string text_of(const std::string& path) {
  const Bytes bytes = contents_of(path);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::pair<ssize_t, int> count_and_errno(const std::function<ssize_t()>& call) {
  errno = 0;
  const ssize_t count = call();
  return {count, errno};
}

}  // namespace headrace::test
