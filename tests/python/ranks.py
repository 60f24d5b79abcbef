"""Runs a test's body in two processes that form a group on the CPU."""

import datetime
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

RANKS = 2


def _rank(rank, store, checks):
    torch.set_num_threads(1)
    timeout = datetime.timedelta(minutes=5)
    dist.init_process_group("gloo", f"file://{store}/store", timeout, RANKS, rank)
    mesh = init_device_mesh("cpu", (RANKS,))
    for check in checks:
        check(mesh)
    dist.destroy_process_group()


def on_two_ranks(*checks):
    """Each check takes the device mesh. They share the processes, which take seconds to start."""
    with tempfile.TemporaryDirectory() as store:
        torch.multiprocessing.spawn(_rank, (store, checks), RANKS)
