"""Usage: on_lmcache.py files|slab

LMCache reads only what it has stored, so the data goes from the GPU to its storage and back.
"""

import asyncio
import os
import sys
import threading
from pathlib import Path

import torch


def files(original):
    """The in-process back end, which has a file for each chunk and makes blocking calls."""
    from lmcache.inprocess.v1.config import LMCacheEngineConfig
    from lmcache.inprocess.v1.storage_backend.gds_backend import GdsBackend
    from lmcache.utils import CacheEngineKey

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    config = LMCacheEngineConfig.from_defaults(gds_path=os.getcwd(), gds_buffer_size=64, use_gds=True)
    backend = GdsBackend(config, None, loop, "cuda:0")
    key = CacheEngineKey("model", 1, 0, 123456, original.dtype)
    chunk = backend.allocate(original.shape, original.dtype)
    chunk.tensor.copy_(original)
    torch.cuda.synchronize()
    backend.submit_put_task(key, chunk).result()
    restored = backend.get_blocking(key).tensor.clone()
    backend.close()
    return restored


def slab(original):
    """The GDS tier, which has one file and makes stream calls."""
    from lmcache.v1.distributed.config import GdsL1Config
    from lmcache.v1.gpu_connector.gds_context import GDSContext, SlabDirection
    from lmcache.v1.memory_management import GDSMemoryObject, MemoryObjMetadata

    context = GDSContext()
    context.initialize(GdsL1Config(os.getcwd(), 64 << 20, backend="cufile"))
    chunk = GDSMemoryObject(MemoryObjMetadata(original.shape, original.dtype, 4096, original.nbytes, 1))
    with torch.cuda.stream(torch.cuda.Stream()):
        staging = torch.empty(16 << 20, dtype=torch.uint8, device="cuda")
        context.register_gpu_buffer(staging)
        staging[: len(original)] = original
        context.transfer_async(chunk, staging, SlabDirection.WRITE)
        staging.zero_()
        context.transfer_async(chunk, staging, SlabDirection.READ)
        restored = staging[: len(original)].cpu()
    context.close()
    return restored


source = torch.frombuffer(bytearray(Path("source").read_bytes()), dtype=torch.uint8).cuda()
Path("copy").write_bytes({"files": files, "slab": slab}[sys.argv[1]](source).cpu().numpy().tobytes())
