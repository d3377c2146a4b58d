#pragma once

#include <gmock/gmock.h>

#include <list>
#include <sstream>

#include "cuobject/cuobjclient.h"
#include "cuobject/cuobjserver.h"
#include "support/engine_fixture.hpp"

namespace headrace::cuobject {
class ClientLibrary;
}

namespace headrace::test {

/// What a callback was given.
struct Asked {
  cuObjOpType_t operation = CUOBJ_GET;
  const char* memory = nullptr;
  size_t size = 0;
  loff_t offset = 0;
  std::string token;
};
/// Stands for the control path, and gives what the callback returns.
using Control = std::function<ssize_t(const Asked&)>;

/// A cuObjClient on the fixture's engine and a cuObjServer, which meet over TCP on loopback. Each is made at first
/// need. cufile.json is in the scratch folder.
class CuObjectTest : public EngineTest {
 protected:
  CuObjectTest();
  ~CuObjectTest() override;
  void SetUp() override;
  void TearDown() override;

  void write_json(const std::string& text) { scratch().put_text("cufile.json", text); }
  cuObjRDMATunable& tunables() { return tunables_; }
  cuObjClient& client();
  cuObjServer& server();
  /// What both have written to their telemetry stream since the last call.
  std::string take_lines();

  /// Client memory, which stays registered until the test ends.
  const Memory& registered(const Bytes& contents);
  const Memory& registered_poison(size_t size_bytes) { return registered(Bytes(size_bytes, kPoison)); }
  /// One whose text has been given back.
  std::string token_for(const Memory& memory, cuObjOpType_t operation, size_t offset = 0, size_t size_bytes = 0);

  ssize_t get(Control control, void* memory, size_t size, loff_t offset = 0, loff_t memory_offset = 0);
  ssize_t put(Control control, void* memory, size_t size, loff_t offset = 0, loff_t memory_offset = 0);
  /// A server that holds this one object.
  Control serve(Bytes& object);
  /// Has the server fill the start of the token's window, or take from it.
  ssize_t send(Bytes bytes, const std::string& token);
  ssize_t fetch(Bytes& bytes, const std::string& token);

 private:
  std::string json_path_;
  std::ostringstream lines_;
  cuObjRDMATunable tunables_;
  std::list<Memory> memories_;
  std::unique_ptr<cuobject::ClientLibrary> library_;
  std::optional<cuObjClient> client_;
  std::optional<cuObjServer> server_;
};

/// As servers read it.
inline uint64_t start_of(const std::string& token) { return std::stoull(token, nullptr, 16); }

}  // namespace headrace::test
