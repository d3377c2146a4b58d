#pragma once

#include "io/transfer.hpp"
#include "peer/broker.hpp"

namespace headrace::io {

/// The whole pages of a range: all that NVIDIA's library is given. It writes a partial page by reading it and writing
/// it back, which can lose a neighbour's bytes, and it reads one by overrunning the buffer.
struct AlignedRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t bytes() const { return end - begin; }
};

/// Empty, and at the range's end, if it has no whole page or its memory is scattered.
AlignedRange aligned_range_of(const Job& job);

/// Whether the job is sure to go around the page cache, whatever that holds.
bool is_direct_by_request(const os::OpenFile& file, const TransferOptions& options);

/// As run_transfer() on GPU memory, but what qualifies for the peer route is handed to NVIDIA's library. The context
/// must be current.
void run_with_peer_route(std::span<Job> jobs, const TransferPath& path, const TransferOptions& options,
                         peer::Broker& broker);

/// Whether the library's request came back short because the file has shrunk. If so, it counts what was read and ends
/// the job there.
bool handle_truncation(Job& job, const peer::Enrolment& enrolment, const peer::VendorRequest& request);

/// Whether the peer route would be tried for this job's file and place, if its memory allowed.
bool is_for_peer_route(const Job& job, const TransferOptions& options, peer::Broker& broker, const Geometry& geometry);

/// The error for a request that cannot take the peer route under PeerPolicy::require.
Error not_by_peer(const Error& why);

/// The same for one that asks for a checksum, which the GPU cannot compute just then.
Error checksum_not_by_peer();

}  // namespace headrace::io
