"""Fuzz one target with atheris: python -m tests.fuzz.run reading CORPUS_DIR -max_total_time=600

Copy some concepts into CORPUS_DIR first, as seeds. Add one input per distinct failure to `REGRESSION_INPUTS` in
test_targets.py.
"""

import random
import sys

import atheris

from tests.fuzz.fragments import MARKDOWN_FRAGMENTS

with atheris.instrument_imports(include=["mif"]):
    from tests.fuzz.targets import TARGETS

BYTE_MUTATION_PROBABILITY = 0.25
CLOSING_DELIMITER = b"\n---"


def mutate_input(data, max_size, seed):
    """Return a mutation of `data`. Most mutations insert Markdown into the body, so the frontmatter still parses."""
    rng = random.Random(seed)
    if rng.random() < BYTE_MUTATION_PROBABILITY:
        return atheris.Mutate(data, max_size)
    body_start = min(data.find(CLOSING_DELIMITER) + len(CLOSING_DELIMITER) + 1, len(data))
    offset = rng.randint(body_start, len(data))
    fragment = rng.choice(MARKDOWN_FRAGMENTS).encode()
    deleted_count = rng.choice([0, 0, 1, 8])
    return (data[:offset] + fragment + data[offset + deleted_count :])[:max_size]


def main():
    target = TARGETS[sys.argv.pop(1)]

    def run_target(data):
        target(data)  # Discard the result: atheris expects None.

    atheris.Setup(sys.argv, run_target, custom_mutator=mutate_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
