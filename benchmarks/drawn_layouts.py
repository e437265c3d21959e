"""How many drawn studies are read right, refused and misread. It takes a count and a first seed."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from drawn_studies import outcome


def main() -> None:
    given = list(map(int, sys.argv[1:]))
    count, first = [*given, *(2000, 0)[len(given) :]]
    outcomes = Counter[str]()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            result = outcome(Path(folder), seed)
        if result not in ("right", "refused"):
            print(seed, result)
        outcomes[result.partition(":")[0]] += 1
    print(", ".join(f"{n:,} {name} ({n / count:.1%})" for name, n in outcomes.most_common()))


if __name__ == "__main__":
    main()
