"""Usage: on_nixl.py GDS|GDS_MT"""

import os
import sys
from pathlib import Path

import torch
from nixl_cu13._api import nixl_agent, nixl_agent_config

PIECE_BYTES = 1 << 20


def transfer(agent, direction, tensor, descriptor):
    file = agent.register_memory([(0, tensor.nbytes, descriptor, "")], "FILE")
    pieces = [(start, min(PIECE_BYTES, tensor.nbytes - start)) for start in range(0, tensor.nbytes, PIECE_BYTES)]
    in_memory = agent.get_xfer_descs([(tensor.data_ptr() + start, size, 0) for start, size in pieces], "VRAM")
    in_file = agent.get_xfer_descs([(start, size, descriptor) for start, size in pieces], "FILE")
    request = agent.initialize_xfer(direction, in_memory, in_file, agent.name)
    state = agent.transfer(request)
    while state == "PROC":
        state = agent.check_xfer_state(request)
    assert state == "DONE", state
    agent.release_xfer_handle(request)
    agent.deregister_memory(file)


def main(backend):
    expected = torch.frombuffer(bytearray(Path("source").read_bytes()), dtype=torch.uint8)
    tensor = torch.empty_like(expected, device="cuda")
    agent = nixl_agent("client", nixl_agent_config(backends=[backend]))
    memory = agent.register_memory(tensor)
    transfer(agent, "READ", tensor, os.open("source", os.O_RDONLY))
    assert torch.equal(tensor.cpu(), expected), "the tensor is not the file"
    transfer(agent, "WRITE", tensor, os.open("copy", os.O_CREAT | os.O_WRONLY))
    agent.deregister_memory(memory)


main(sys.argv[1])
