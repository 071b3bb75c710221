"""Many ordinary calls on one thread, against the rule. `ROWS` is a pattern that picks among them.

A call may take 4 times as long for each value as on the benchmarked input, or 25 times for short
items, and twice as long as a plain way of TensorFlow or NumPy. sweep_cases.py lists the calls.
"""

import functools
import os
import re
import time

from harness import in_process, print_table

WORST = 40


def sweep(pattern: str) -> None:
    from sweep_cases import Work, all_cases

    @functools.cache
    def cost(work: Work) -> float:
        """Seconds for each value. Processor time is not lengthened by other programs."""
        call = work.prepare()
        times: list[float] = []
        call()
        while len(times) < 3 or (len(times) < 30 and sum(times) < 0.03):
            start = time.process_time()
            own_time = call()
            times.append(own_time if isinstance(own_time, float) else time.process_time() - start)
        return min(times) / work.values

    found = [
        (cost(ours) / cost(theirs), limit, name, cost(ours), against)
        for name, ours, against, theirs, limit in all_cases()
        if re.search(pattern, name)
    ]
    found.sort(key=lambda row: row[1] / row[0])
    broken = sum(ratio > limit for ratio, limit, *_ in found)
    rows = [
        [name, f"{seconds * 1e9:,.2f} ns", against, f"{ratio:.1f}", str(limit)]
        for ratio, limit, name, seconds, against in found[: None if pattern else max(WORST, broken)]
    ]
    title = f"The sweep: {broken} of {len(found)} calls break the rule"
    header = ["Call", "Time for each value", "Against", "Times as long", "Limit"]
    print_table(title, header, rows, one_core=["all"])


def main() -> None:
    one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    in_process(sweep, os.environ.get("ROWS", ""), python=None, **one_thread)
