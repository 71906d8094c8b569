"""Deterministic multi-threaded training: the result does not depend on the thread count.

One matrix holds the output rows, the input rows, a row of zeros, and the delta rows, in that order.
The spans of a round are split into tasks. A row that only one task uses is updated in place, while
it is in that core's cache. Any other row is constant during the round: each task accumulates its
updates in a *delta row*, and the delta rows are added in task order when the round ends.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, Ints
from spellvec.kernels.jit import inlined, kernel
from spellvec.kernels.simd import WIDE_LANES, allocate_padded_matrix, load, prefetch, store
from spellvec.kernels.task_queue import BLOCKED, MAX_POLLS, finish_task, run_tasks, take_task
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective, SpanBatch
from spellvec.methods.word2vec.slots import BASE_ROW, READ_ROW, WRITE_ROW, count_max_slots
from spellvec.methods.word2vec.span_step import SpanWorkspace, allocate_workspace, train_span

_TRAINING_TASKS_PER_MERGE_TASK = 2
_PREFETCH_DISTANCE_ROWS = 6


class _RoundPlan(NamedTuple):
    """For each round of a batch, the rows that its spans read and write."""

    slots: Ints
    """(spans, max slots, 3): as `train_span` takes them."""
    destinations: Ints
    """(rounds, delta rows): the embedding row that each delta row is added to, in equal runs."""
    delta_counts: Ints
    """(rounds,): the number of delta rows in use."""


def _allocate_plan(objective: Objective, round_count: int) -> _RoundPlan:
    """Allocate an uninitialized plan: the row indices that `round_count` rounds read and write.

    A round is `objective.spans_per_round` spans (runs of center words) that train in parallel. The
    arrays are sized for the worst case, in which every row is updated through a scratch delta row.
    """
    span_count, slot_count = objective.spans_per_round, count_max_slots(objective)
    return _RoundPlan(
        slots=np.empty((round_count * span_count, slot_count, 3), np.uint32),
        destinations=np.empty((round_count, span_count * slot_count), np.int32),
        delta_counts=np.empty(round_count, np.int32),
    )


class RoundScheduler:
    """Trains `matrix` on several threads. Batches reuse its buffers, to avoid page faults."""

    def __init__(self, objective: Objective, dim: int, threads: int) -> None:
        """Allocate the zeroed embedding matrix, and scratch arrays for each of `threads` threads.

        The matrix has one output and one input row of `dim` values per word, a row of zeros, and
        the delta rows that accumulate the updates to rows that several threads use at once.
        """
        embedding_count = 2 * len(objective.input_lr_factors)
        delta_count = objective.spans_per_round * count_max_slots(objective)
        self.matrix = allocate_padded_matrix(embedding_count + 1 + delta_count, dim)
        self._objective = objective
        self._workspaces = [allocate_workspace(objective, dim) for _ in range(threads)]
        self._row_states = np.zeros((threads, embedding_count, 2), np.int32)
        self._plan = _allocate_plan(objective, 0)

    def train_batch(self, batch: SpanBatch, callback: Callable[[], object]) -> Floats:
        """Train `matrix` on all spans (runs of center words) of `batch`, on the worker threads.

        The calling thread runs `callback` once, and then takes tasks too. Returns (spans, 2): the
        summed loss of each span, and the summed weight of its examples.
        """
        objective, round_count = self._objective, len(batch.learning_rates)
        if len(self._plan.destinations) < round_count:
            self._plan = _allocate_plan(objective, round_count)
        losses = np.empty((len(batch.starts), 2), np.float32)
        training_tasks = -(-objective.spans_per_round // objective.spans_per_task)
        task_counts = training_tasks, -(-training_tasks // _TRAINING_TASKS_PER_MERGE_TASK)
        phase_sizes = np.array([round_count, *task_counts * round_count])
        phase_starts = np.repeat(phase_sizes.cumsum() - phase_sizes, phase_sizes)
        shared = self.matrix, objective, batch, self._plan

        def run_thread(thread: int, counters: Ints) -> int:
            """Run queued tasks with the scratch arrays of `thread`; return FINISHED or BLOCKED."""
            scratch = self._workspaces[thread], self._row_states[thread]
            return int(_run_worker(*shared, *scratch, losses, counters, phase_starts, *task_counts))

        run_tasks(run_thread, min(len(self._workspaces), training_tasks), callback)
        return losses


@kernel
def _run_worker(
    matrix: Floats,
    objective: Objective,
    batch: SpanBatch,
    plan: _RoundPlan,
    workspace: SpanWorkspace,
    row_states: Ints,
    losses: Floats,
    counters: Ints,
    phase_starts: Ints,
    training_tasks: int,
    merge_tasks: int,
) -> int:
    """Take tasks of `batch` from the shared queue and run them on this thread, while any is ready.

    A span is a run of center words, and a round is a group of spans that train in parallel from the
    same embeddings. The queue starts with one planning task per round, which assigns its rows. Each
    round then has training tasks, which take an SGD step on each of a few consecutive spans, and
    merge tasks, which add the updates that were deferred in delta rows to the embeddings.

    Args:
        matrix: (rows, width) embeddings and delta rows; modified.
        objective: the loss, and the sizes of rounds and tasks.
        batch: the words and spans to train on.
        plan: the rows that each span reads and writes; filled by the planning tasks.
        workspace: this thread's scratch arrays for training.
        row_states: (embedding rows, 2); this thread's scratch array for planning.
        losses: (spans, 2); receives each span's summed loss and example weight.
        counters: the queue's atomic counters.
        phase_starts: (tasks,); how many tasks must have finished before each task may start.
        training_tasks: the number of training tasks per round.
        merge_tasks: the number of merge tasks per round.

    Returns:
        FINISHED if the queue is empty, or BLOCKED if the next task is still waiting for others.
    """
    round_count, task_size = len(batch.learning_rates), objective.spans_per_task
    task: int = take_task(counters, phase_starts, 1)
    while task >= 0:
        round_index, task_index = divmod(task - round_count, training_tasks + merge_tasks)
        next_task = BLOCKED
        if task < round_count:
            _plan_round(objective, batch, plan, task, row_states)
        elif task_index < training_tasks:
            first = round_index * objective.spans_per_round + task_index * task_size
            round_stop = min((round_index + 1) * objective.spans_per_round, len(losses))
            task_stop = min(first + task_size, round_stop)
            for span in range(first, task_stop):
                next_span = span + 1
                if next_span == task_stop:  # take the next task early, to prefetch its rows too
                    next_task = take_task(counters, phase_starts, 1)
                    next_span = span if next_task < 0 else first + (next_task - task) * task_size
                start = batch.starts[span] + objective.max_window - batch.windows[span]
                line_ids = batch.line_ids[start : start + SPAN_LENGTH + 2 * batch.windows[span]]
                slots = _get_span_slots(objective, batch, plan, span)
                next_slots = _get_span_slots(objective, batch, plan, min(next_span, round_stop - 1))
                rate, loss = batch.learning_rates[round_index], losses[span]
                train_span(matrix, objective, line_ids, slots, next_slots, rate, workspace, loss)
        else:
            destinations = plan.destinations[round_index, : plan.delta_counts[round_index]]
            first_delta = 2 * len(objective.input_lr_factors) + 1
            _merge_deltas(
                matrix, first_delta, destinations, task_index - training_tasks, merge_tasks
            )
        finish_task(counters)
        task = next_task if next_task >= 0 else take_task(counters, phase_starts, MAX_POLLS)
    return task


@inlined
def _get_span_slots(objective: Objective, batch: SpanBatch, plan: _RoundPlan, span: int) -> Ints:
    """Return a (slots, 3) view of the slots in `plan` that the span at index `span` uses.

    A span is SPAN_LENGTH consecutive center words. It has one slot (the read, base and write rows
    of a word) per center, context word and negative sample, so the count depends on its window.
    """
    return plan.slots[span, : 2 * (SPAN_LENGTH + batch.windows[span]) + objective.negative_count]


@kernel
def _plan_round(
    objective: Objective, batch: SpanBatch, plan: _RoundPlan, round_index: int, row_states: Ints
) -> None:
    """Fill `plan` with the embedding rows that each span of one round reads and writes.

    A span is a run of center words, a task is a few spans that one thread trains, and a round is a
    group of tasks that run in parallel. A row that only one task uses is assigned to be updated in
    place. For a row that several use, each task is assigned a delta row, a scratch row in which it
    accumulates its updates; the plan also records the destination of each delta row, and their
    count. No embedding is modified.

    `row_states` is an (embedding rows, 2) scratch array, all zeros on entry and on return.
    """
    vocabulary_size = len(objective.input_lr_factors)
    zero_row, first = 2 * vocabulary_size, round_index * objective.spans_per_round
    spans = range(first, min(first + objective.spans_per_round, len(batch.starts)))
    for span in spans:
        slots, window = _get_span_slots(objective, batch, plan, span), batch.windows[span]
        start = batch.starts[span] + objective.max_window
        task = 1 + (span - first) // objective.spans_per_task
        centers = batch.word_ids[start : start + SPAN_LENGTH]
        context = batch.word_ids[start - window : start + SPAN_LENGTH + window]
        positives, sources = (centers, context) if objective.cbow else (context, centers)
        negatives = batch.negatives[0 if objective.softmax else span]
        slot_index = 0
        for word_ids, offset in ((positives, 0), (negatives, 0), (sources, vocabulary_size)):
            for word_id in word_ids:
                row = slots[slot_index, READ_ROW] = np.uint32(word_id + offset)
                state = row_states[row]  # (the last task that used the row, its task count)
                state[0], state[1] = task, state[1] + (state[0] != task)
                slot_index += 1
    delta_count = 0
    for span in spans:
        task = 1 + (span - first) // objective.spans_per_task
        for slot in _get_span_slots(objective, batch, plan, span):
            row = slot[BASE_ROW] = slot[WRITE_ROW] = slot[READ_ROW]
            state = row_states[row]
            if state[1] > 1:  # from here on: (the last task that got a delta row, ~ its index)
                state[0], state[1], delta_count = 0, ~delta_count, delta_count + state[1]
            if state[1] < 0:
                is_new_task = state[0] != task
                state[0], state[1] = task, state[1] - (is_new_task & (state[0] != 0))
                plan.destinations[round_index, ~state[1]] = row
                slot[WRITE_ROW] = zero_row + 1 + ~state[1]
                slot[BASE_ROW] = zero_row if is_new_task else slot[WRITE_ROW]
    plan.delta_counts[round_index] = delta_count
    for span in spans:
        for slot in _get_span_slots(objective, batch, plan, span):
            row_states[slot[READ_ROW], 0] = row_states[slot[READ_ROW], 1] = 0


@kernel
def _merge_deltas(
    matrix: Floats, first_delta: int, destinations: Ints, partition: int, partition_count: int
) -> None:
    """Add one partition of the delta rows (accumulated updates) to their embedding rows.

    Performs `matrix[destinations[i]] += matrix[first_delta + i]` in the order of `i`, for the
    indices in partition number `partition` of `partition_count`. Equal `destinations` are adjacent
    and lie in one partition, so threads can merge different partitions without locks.
    """
    start = _find_partition_start(destinations, partition, partition_count)
    stop = _find_partition_start(destinations, partition + 1, partition_count)
    while start < stop:
        row, run_stop = destinations[start], start + 1
        while run_stop < stop and destinations[run_stop] == row:
            run_stop += 1
        for column in range(0, matrix.shape[1], WIDE_LANES):
            prefetch(matrix, destinations[min(run_stop, stop - 1)], column, True)
            total = load(matrix, row, column, WIDE_LANES)
            for delta_row in range(first_delta + start, first_delta + run_stop):
                prefetch(matrix, delta_row + _PREFETCH_DISTANCE_ROWS, column, False)
                total += load(matrix, delta_row, column, WIDE_LANES)
            store(matrix, row, column, total)
        start = run_stop


@kernel
def _find_partition_start(values: Ints, partition: int, partition_count: int) -> int:
    """Return the index at which `partition` starts, of `partition_count` near-equal partitions.

    The even split point of the 1-D `values` is moved forward until it divides no run of equal
    values. `partition == partition_count` gives `len(values)`.
    """
    index = len(values) * partition // partition_count
    while 0 < index < len(values) and values[index] == values[index - 1]:
        index += 1
    return index
