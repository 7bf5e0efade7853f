"""Run suites and print their tables. With --write, also put them into docs/benchmarks.md."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

from benchmarks import harness, suites
from qkern.support.errors import format_bytes
from qkern.support.files import atomic_write

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
HEADER = "| work | qkern | peers | ratio | target | note |\n|---|---|---|---|---|---|"


def describe(case, timing):
    seconds = timing.seconds
    duration = (
        f"{seconds * 1e3:.3g} ms"
        if seconds < 0.9995
        else f"{seconds:,.{1 if seconds < 100 else 0}f} s"
    )
    memory = [format_bytes(timing.peak_bytes)] if timing.peak_bytes > 1e6 else []
    remark = [case.remark(timing.result)] if case.remark else []
    return ", ".join([duration, *memory, *remark])


def row(case):
    ours, peers = harness.run(case)
    ranked = sorted(peers.items(), key=lambda item: item[1].seconds)
    cells = [case.name, describe(case, ours)]
    cells.append("; ".join(f"{name} {describe(case, timing)}" for name, timing in ranked))
    if not peers:
        return f"| {' | '.join(cells)} | | | |"
    ratio = ranked[0][1].seconds / ours.seconds
    missed = case.target is not None and ratio < case.target
    cells.append(f"**{ratio:,.{1 if ratio < 20 else 0}f}×**")
    cells.append("" if case.target is None else f"{case.target:,}×")
    cells.append(f"Under its target. {case.reason}" if missed else "")
    return f"| {' | '.join(cells)} |"


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=names, help=", ".join(names))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="run the rows whose name holds this text")
    choice.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.suites:
        print(f"\n## {name}\n\n{HEADER}")
        rows = []
        for case in importlib.import_module(f"benchmarks.suites.{name}").cases():
            if arguments.only in case.name:
                rows.append(row(case))
                print(rows[-1], flush=True)
        if arguments.write and rows:
            block = re.search(rf"(?s)<!-- {name} -->\n(.*?)<!-- end -->", page := PAGE.read_text())
            table = "\n".join([HEADER, *rows, ""])
            with atomic_write(PAGE) as file:
                file.write((page[: block.start(1)] + table + page[block.end(1) :]).encode())


if __name__ == "__main__":
    main()
