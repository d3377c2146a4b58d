#pragma once

#include <fcntl.h>

#include <atomic>
#include <map>

#include "cufile/cufile.h"
#include "support/engine_fixture.hpp"

namespace headrace::cufile {
class Library;
}

namespace headrace::test {

/// A file of a user-space file system, in memory.
struct ServedFile {
  Bytes bytes;
  size_t most_bytes = SIZE_MAX;      ///< For each call.
  std::atomic<int> error = 0;        ///< Calls fail with this errno.
  std::atomic<bool> stalls = false;  ///< Calls wait while it is set.
  std::atomic<int> calls = 0;
};

/// The C functions on a library of the test's own. That has the fixture's engine, only the variables that the test
/// sets, and the scratch folder for the root of /etc, /proc and /sys.
class CuFileTest : public EngineTest {
 protected:
  CuFileTest();
  ~CuFileTest() override;
  void SetUp() override;
  void TearDown() override;

  void set_variable(const std::string& name, const std::string& value) { variables_[name] = value; }
  /// Sends the log to a file. Call it before the library is opened.
  void keep_log(const std::string& level);
  std::string log() const;

  std::string put(const Bytes& contents) { return scratch().put("data" + std::to_string(files_++), contents); }
  /// Closed when the test ends.
  int open_descriptor(const std::string& path, int flags = O_RDWR);
  CUfileHandle_t handle_of(const std::string& path, int flags = O_RDWR);
  CUfileHandle_t handle_with(const Bytes& contents, int flags = O_RDWR) { return handle_of(put(contents), flags); }
  static CUfileHandle_t handle_of(ServedFile& file);
  static CUfileOpError try_register(int descriptor, CUfileHandle_t* handle = nullptr);

 private:
  std::map<std::string, std::string> variables_;
  std::vector<int> descriptors_;
  size_t files_ = 0;
  std::unique_ptr<cufile::Library> library_;
};

std::string text_of(const std::string& path);

#define EXPECT_CODE(call, code) EXPECT_EQ(static_cast<int>((call).err), static_cast<int>(code))
#define EXPECT_OK(call) EXPECT_CODE(call, CU_FILE_SUCCESS)
#define ASSERT_OK(call) ASSERT_EQ(static_cast<int>((call).err), 0)
/// The call gives -1 with that errno.
#define EXPECT_ERRNO(call, number) EXPECT_EQ(count_and_errno([&] { return call; }), std::pair(ssize_t{-1}, number))

std::pair<ssize_t, int> count_and_errno(const std::function<ssize_t()>& call);

}  // namespace headrace::test
