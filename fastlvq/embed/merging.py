"""Combine the states in which several ranks or threads have learnt."""

import copy
from collections.abc import Iterable

from fastlvq.embed.checkpoints import MAX_COUNT, validate_learning_state
from fastlvq.kernels.one_row import states as layout
from fastlvq.kernels.one_row.merging import merge_state
from fastlvq.kernels.one_row.states import State


def merge_states(states: Iterable[State]) -> State:
    """Combine what several copies of one state have learnt, as ``NAME_merge_states`` does in C.

    A prototype gets the mean of its versions, weighted by the rows that it won in each. The
    prototypes that each state has inserted are kept, up to the capacity. To merge again later,
    every rank should continue from the result. Merge all states in one call: of two results of
    earlier merges, a shared prototype takes the newer version instead of the mean.

    Parameters
    ----------
    states : iterable of named tuples
        From one model's ``kernel_state``, with equal capacities. They are not modified.

    Returns
    -------
    named tuple
        A new state. The same states in the same order give the same result.
    """
    if hasattr(states, "counters"):
        raise TypeError("states must be a list of states; got a single one.")
    sources = [validate_learning_state(state, "each of states") for state in states]
    if not sources:
        raise ValueError("states is empty. Pass at least one state.")
    for index, state in enumerate(sources):
        for counter, name in (layout.FINGERPRINT, "model"), (layout.CAPACITY, "capacity"):
            if state.counters[counter] != sources[0].counters[counter]:
                raise ValueError(
                    f"states[{index}] has another {name} than states[0]. Pass states of the same "
                    "model and capacity."
                )
    merged = copy.deepcopy(sources[0])
    step_counts = [state.counters[layout.STEP_COUNT] for state in sources]
    n_other_steps = sum(state.counters[layout.UNMERGED_STEPS] for state in sources[1:])
    step_count = min(max(step_counts[0] + n_other_steps, *step_counts), MAX_COUNT)
    has_won = merged.usage[:, layout.UNMERGED_WINS] > 0
    merged.usage[has_won, layout.LAST_WIN] += step_count - step_counts[0]
    merged.counters[layout.STEP_COUNT] = step_count
    for source in sources[1:]:
        merge_state(merged, source, len(sources))
    merged.counters[[layout.N_UNMERGED_ROWS, layout.UNMERGED_STEPS]] = 0
    merged.usage[:, layout.UNMERGED_WINS] = 0
    return merged
