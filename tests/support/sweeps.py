"""Generated families of cases that are too long for every run of the tests."""

import pytest


def sweep(cases, every):
    """`make test` runs one case in `every`, and `make test-full` the others."""
    return [pytest.param(*case, marks=pytest.mark.sweep if number % every else ()) for number, case in enumerate(cases)]
