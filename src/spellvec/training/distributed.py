"""The processes that train together under torchrun. Without torchrun, a group of one."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from spellvec.errors import SpellvecError

if TYPE_CHECKING:
    from torch import Tensor

_LAUNCHER_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
# gloo and NCCL raise the same exception types for a lost peer as for other failures.
_LOST_PEER_PATTERN = re.compile(
    r"(?is)(gloo|nccl).*(closed by (remote )?peer|reset by peer|broken pipe|remote process exit)"
)


@dataclasses.dataclass(frozen=True)
class ProcessGroup:
    """A thin wrapper of `torch.distributed`. Every process must make the same calls in order."""

    rank: int = 0
    size: int = 1
    local_size: int = 1
    local_rank: int | None = None

    @classmethod
    def from_environment(cls) -> ProcessGroup:
        """Return the group that torchrun's environment variables describe, or a group of one.

        All the variables must be set, since clusters set some of them for every job. If the calling
        program has initialized `torch.distributed` itself, they describe its processes, which need
        not all be training.
        """
        if not all(map(os.environ.get, _LAUNCHER_VARIABLES)):
            return cls()
        if "torch" in sys.modules and _import_distributed().is_initialized():
            return cls()
        rank, size = _read_integer_variable("RANK"), _read_integer_variable("WORLD_SIZE")
        if rank >= size:
            raise SpellvecError(
                f"RANK is {rank}, and must be below WORLD_SIZE, {size}. Start the run with "
                "torchrun, or unset both to train in one process."
            )
        local_size = max(_read_integer_variable("LOCAL_WORLD_SIZE"), 1)
        return cls(rank, size, local_size, _read_integer_variable("LOCAL_RANK"))

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that prints, writes checkpoints and saves."""
        return self.rank == 0

    def all_gather[Item](self, item: Item) -> list[Item]:
        """Return the `item` of every process, ordered by rank."""
        items = [item] * self.size
        if self.size > 1:
            _import_distributed().all_gather_object(items, item)
        return items

    def broadcast[Item](self, item: Item) -> Item:
        """Return the `item` of the main process."""
        items = [item]
        if self.size > 1:
            _import_distributed().broadcast_object_list(items)
        return items[0]

    def all_reduce[Array: (NDArray[Any], Tensor)](self, array: Array) -> Array:
        """Sum `array` over all processes, in place and on its device, and return it."""
        if self.size > 1:
            import torch

            _import_distributed().all_reduce(torch.as_tensor(array))
        return array

    @contextlib.contextmanager
    def initialize(self, device: str) -> Iterator[None]:
        """Join the process group for the context, and report a lost peer as a SpellvecError."""
        if self.size == 1:
            yield
            return
        import torch

        if device != "cpu":
            torch.cuda.set_device(self.local_rank or 0)
        torch.distributed.init_process_group("gloo" if device == "cpu" else "cpu:gloo,cuda:nccl")
        try:
            yield
        except RuntimeError as error:
            if not _LOST_PEER_PATTERN.search(str(error)):
                raise
            raise SpellvecError(
                "Another process of this run has stopped. Fix the cause, and run again with "
                "`resume=True` to continue from the last checkpoint."
            ) from None
        finally:
            torch.distributed.destroy_process_group()


def _read_integer_variable(name: str) -> int:
    """Return the environment variable `name` as a non-negative integer, or 0 if it is unset."""
    value = os.environ.get(name) or "0"
    if not value.isdecimal():
        raise SpellvecError(
            f"{name} is {value!r}; expected a non-negative integer. Start the run with torchrun, "
            "or unset RANK to train in one process."
        )
    return int(value)


def _import_distributed() -> Any:
    """Return `torch.distributed`, which a single process never needs to import."""
    import torch.distributed

    return torch.distributed
