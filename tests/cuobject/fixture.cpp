#include "cuobject/fixture.hpp"

#include "compat/cuobject/client/library.hpp"

namespace headrace::test {
namespace {

template <cuObjOpType_t Operation, typename Char>
ssize_t call_control(const void* handle, Char* memory, size_t size, loff_t offset, const cufileRDMAInfo_t* rdma) {
  const std::string token(rdma->desc_str, rdma->desc_len - 1);  // As NooBaa takes it.
  EXPECT_EQ(token, rdma->desc_str);
  return (*static_cast<Control*>(cuObjClient::getCtx(handle)))({Operation, memory, size, offset, token});
}

}  // namespace

CuObjectTest::CuObjectTest() = default;
CuObjectTest::~CuObjectTest() = default;

void CuObjectTest::SetUp() {
  EngineTest::SetUp();
  json_path_ = scratch().path("cufile.json");
  const auto on_loopback = [](rdma::ClientSettings settings) {
    settings.transport = rdma::Transport::tcp;
    settings.address = must(rdma::parse_address("127.0.0.1"));
    return settings;
  };
  library_ = std::make_unique<cuobject::ClientLibrary>(cuobject::Surroundings{
      [this] { return engine(); }, [this](const char* /*name*/) { return json_path_.c_str(); }, on_loopback});
  cuobject::ClientLibrary::install(library_.get());
  cuObjClient::setupTelemetry(false, &lines_);
  cuObjServer::setupTelemetry(false, &lines_);
  cuObjClient::setTelemFlags(CUOBJ_LOG_PATH_ERROR);
  cuObjServer::setTelemFlags(CUOBJ_LOG_PATH_ERROR);
}

void CuObjectTest::TearDown() {
  server_.reset();
  cuobject::ClientLibrary::install(nullptr);
  library_.reset();
  memories_.clear();
  cuObjClient::shutdownTelemetry();
  cuObjServer::shutdownTelemetry();
  EngineTest::TearDown();
}

cuObjClient& CuObjectTest::client() {
  CUObjOps_t callbacks{call_control<CUOBJ_GET, char>, call_control<CUOBJ_PUT, const char>};
  return client_ ? *client_ : client_.emplace(callbacks);
}

cuObjServer& CuObjectTest::server() {
  return server_ ? *server_ : server_.emplace("127.0.0.1", 0, CUOBJ_PROTO_RDMA_DC_V1, tunables_);
}

std::string CuObjectTest::take_lines() {
  std::string text = lines_.str();
  lines_.str("");
  return text;
}

const Memory& CuObjectTest::registered(const Bytes& contents) {
  const Memory& memory = memories_.emplace_back(memory_with(contents));
  EXPECT_EQ(client().cuMemObjGetDescriptor(memory.data(), memory.size()), CU_OBJ_SUCCESS) << take_lines();
  return memory;
}

std::string CuObjectTest::token_for(const Memory& memory, cuObjOpType_t operation, size_t offset, size_t size_bytes) {
  char* text = nullptr;
  const size_t size = size_bytes != 0 ? size_bytes : memory.size() - offset;
  if (client().cuMemObjGetRDMAToken(memory.data(), size, offset, operation, &text) != CU_OBJ_SUCCESS) {
    throw std::runtime_error(take_lines());
  }
  std::string token = text;
  EXPECT_EQ(client().cuMemObjPutRDMAToken(text), CU_OBJ_SUCCESS);
  return token;
}

ssize_t CuObjectTest::get(Control control, void* memory, size_t size, loff_t offset, loff_t memory_offset) {
  return client().cuObjGet(&control, memory, size, offset, memory_offset);
}

ssize_t CuObjectTest::put(Control control, void* memory, size_t size, loff_t offset, loff_t memory_offset) {
  return client().cuObjPut(&control, memory, size, offset, memory_offset);
}

Control CuObjectTest::serve(Bytes& object) {
  return [this, &object](const Asked& asked) {
    if (asked.operation == CUOBJ_GET) {
      return send(slice(object, asked.offset, std::min(asked.size, object.size() - asked.offset)), asked.token);
    }
    Bytes part(asked.size);
    const ssize_t moved = fetch(part, asked.token);
    splice(object, asked.offset, part);
    return moved;
  };
}

ssize_t CuObjectTest::send(Bytes bytes, const std::string& token) {
  rdma_buffer* buffer = server().registerBuffer(bytes.data(), bytes.size());
  const ssize_t moved = server().handleGetObject("key", buffer, start_of(token), bytes.size(), token);
  server().deRegisterBuffer(buffer);
  return moved;
}

ssize_t CuObjectTest::fetch(Bytes& bytes, const std::string& token) {
  rdma_buffer* buffer = server().registerBuffer(bytes.data(), bytes.size());
  const ssize_t moved = server().handlePutObject("key", buffer, start_of(token), bytes.size(), token);
  server().deRegisterBuffer(buffer);
  return moved;
}

}  // namespace headrace::test
