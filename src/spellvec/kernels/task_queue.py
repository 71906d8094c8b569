"""A lock-free queue of task indices for Numba threads, with a barrier between phases.

A thread claims a task only when the previous phase is complete. A waiting thread therefore blocks
no task and can sleep, which frees its core for a thread that has work.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba.core import cgutils, types

from spellvec.core.arrays import Ints
from spellvec.kernels.jit import intrinsic, kernel

FINISHED = -1
BLOCKED = -2
MAX_POLLS = 30_000
"""How often to poll after a task. This takes about as long as waking from a sleep."""
# Indices into `counters`, on separate cache lines to avoid false sharing.
_CLAIMED_INDEX = 16
_COMPLETED_INDEX = 32
_SLEEP_SECONDS = 5e-5


def run_tasks(
    worker: Callable[[int, Ints], int], threads: int, main_thread_task: Callable[[], Any]
) -> None:
    """Call `worker(thread_index, counters)` on each of `threads` until it returns `FINISHED`.

    The calling thread runs `main_thread_task` first, and then becomes thread 0.
    """
    counters = np.zeros(_CLAIMED_INDEX + _COMPLETED_INDEX, np.int64)

    def run_until_finished(thread_index: int) -> None:
        while worker(thread_index, counters) != FINISHED:
            time.sleep(_SLEEP_SECONDS)

    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(run_until_finished, range(1, threads))
        main_thread_task()
        run_until_finished(0)
        list(results)


@kernel
def take_task(counters: Ints, phase_starts: Ints, max_polls: int) -> int:
    """Claim the next task and return its index, or `FINISHED` if every task is claimed.

    Return `BLOCKED` if the previous phase is still incomplete after `max_polls` attempts.
    `phase_starts[task]` is the index of the first task of that task's phase.
    """
    for _ in range(max_polls):
        task: int = _load_atomic(counters, _CLAIMED_INDEX)
        if task == len(phase_starts):
            return FINISHED
        is_ready = _load_atomic(counters, _COMPLETED_INDEX) >= phase_starts[task]
        if is_ready and _try_increment(counters, _CLAIMED_INDEX, task):
            return task
    return BLOCKED


@kernel
def finish_task(counters: Ints) -> None:
    """Atomically increment the count of completed tasks in `counters`."""
    while not _try_increment(counters, _COMPLETED_INDEX, _load_atomic(counters, _COMPLETED_INDEX)):
        pass


def _emit_counter_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit a pointer to `counters[index]`, given as the first two `args`."""
    counters = context.make_array(signature.args[0])(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], counters, [args[1]])


@intrinsic
def _load_atomic(typing: Any, counters: Any, index: Any) -> Any:
    """Load `counters[index]` with acquire ordering."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_counter_pointer(context, builder, signature, args)
        return builder.load_atomic(pointer, "acquire", 8, typ=args[1].type)

    return types.int64(counters, types.int64), generate


@intrinsic
def _try_increment(typing: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Compare-and-swap `counters[index]` from `expected` to `expected + 1`; return success."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_counter_pointer(context, builder, signature, args)
        result = builder.cmpxchg(pointer, args[2], builder.add(args[2], args[2].type(1)), "seq_cst")
        return builder.extract_value(result, 1)

    return types.boolean(counters, types.int64, types.int64), generate
