"""Times rlrun beside stock RLlib, Stable-Baselines3 and SBX, and prints Markdown tables.

Examples:
  python -m benchmarks.speed
  python -m benchmarks.speed dqn sac --only rlrun --repeats 1

The exit status is 1 if a contender failed or did other work than rlrun. A missed target is only reported.
"""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from benchmarks.speed.contenders import PEERS_PYTHON, ROOT, measure
from benchmarks.speed.processes import Failure
from benchmarks.speed.results import Results
from benchmarks.speed.tables import FAILED, UNEQUAL, as_markdown, target_rows
from benchmarks.speed.workloads import PYTHON, RLLIB, RLRUN, SB3, SBX, workloads

CORES = 2
PROGRAMS = (RLRUN, RLLIB, SB3, SBX, PYTHON)


def parse_arguments() -> argparse.Namespace:
    known = list(workloads(quick=False))
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--repeats", type=int, metavar="N", help="default: 3; 0 prints the saved results")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, once: shows only that it all runs")
    parser.add_argument(
        "--only", action="append", choices=PROGRAMS, help="measure this one; use the others' saved results"
    )
    parser.add_argument("--results", type=Path, metavar="FILE", help="default: runs/benchmarks/speed.json")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"there is no workload {unknown[0]}; there are {', '.join(known)}")
    arguments.names = list(dict.fromkeys(arguments.names or known))
    arguments.only = arguments.only or PROGRAMS
    if arguments.repeats is None:
        arguments.repeats = 1 if arguments.quick else 3
    if arguments.repeats and {SB3, SBX} & set(arguments.only) and not PEERS_PYTHON.exists():
        parser.error("the peers are not installed; run `make .venv-peers/installed`")
    default = "speed-quick.json" if arguments.quick else "speed.json"
    arguments.results = arguments.results or ROOT / "runs/benchmarks" / default
    return arguments


def take_turn(results: Results, name: str, label: str, *, quick: bool) -> None:
    workload = results.workloads[name]
    entry, best = workload.entries[label], results.best_variant(name, label)
    for variant in entry.variants[: 1 if quick else None] if best is None else [best]:
        try:
            sample = measure(entry.program, entry.job | variant)
            news = f"{sample['seconds']:.1f} s"
            news += f", steadily {1 / sample['steady']:,.0f} steps/s" if workload.figure == "steady" else ""
        except Failure as failure:
            sample, news = {"error": str(failure)}, str(failure)
        results.add(name, label, sample | {"variant": variant, "date": time.strftime("%F %T")})
        print(f"{name}: {label} {variant or ''} {news}", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the contender is ended too.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])  # Every contender inherits it.
    results = Results(arguments.results, workloads(quick=arguments.quick))
    for repeat in range(arguments.repeats):
        for name in arguments.names:
            workload = results.workloads[name]
            labels = [label for label, entry in workload.entries.items() if entry.program in arguments.only]
            for label in labels if repeat == 0 else ():
                results.forget(name, label)
            for label in labels[:: -1 if repeat % 2 else 1] * workload.runs:
                if not results.has_failed(name, label):
                    take_turn(results, name, label, quick=arguments.quick)
    print(as_markdown(results, arguments.names))
    print(f"\nRaw results: {results.path}", file=sys.stderr)
    if arguments.quick:
        print("These sizes are too small for the figures to mean anything.", file=sys.stderr)
    return int(any(row[-1].startswith((FAILED, UNEQUAL)) for row in target_rows(results, arguments.names)))


if __name__ == "__main__":
    sys.exit(main())
