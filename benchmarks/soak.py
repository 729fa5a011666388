"""Runs many cases under a seeded mix of faults, and checks that the rows are those of an unbroken run.

python benchmarks/soak.py [CASES] [SEED]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.soak import soak

if __name__ == "__main__":
    cases = int(sys.argv[1]) if sys.argv[1:] else 5000
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    with TemporaryDirectory() as scratch:
        outcome = soak(Path(scratch), cases, faults=36, seed=seed)
    print(f"{len(outcome.rows):,} cases in {outcome.commands} commands, through {dict(outcome.faults)}")
    if outcome.rows != outcome.unbroken:
        sys.exit("The rows differ from an unbroken run's.")
    print("The rows are those of an unbroken run.")
