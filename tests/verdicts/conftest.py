"""Scores the verdicts. One that is wrong fails no test, but too many fail the run."""

import collections

import pytest

LEAST_RIGHT = 0.9
Outcome = collections.namedtuple("Outcome", "test wanted given headline")
outcomes = collections.defaultdict(list)


@pytest.fixture
def expect(request):
    """expect(report, "gil") scores a report's primary verdict, and says whether it is right.

    `group` keeps what ran on stand-ins or in a guest apart from the real faults.
    """

    def score(report, wanted, group="real faults"):
        verdict = report["verdict"]
        outcomes[group].append(
            Outcome(request.node.name, wanted, verdict["primary"], verdict["headline"])
        )
        return verdict["primary"] == wanted

    return score


def count_right(group):
    return sum(outcome.wanted == outcome.given for outcome in group)


def pytest_sessionfinish(session):
    if any(count_right(group) < LEAST_RIGHT * len(group) for group in outcomes.values()):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for name, group in outcomes.items():
        terminalreporter.section(f"{name}: {count_right(group)} of {len(group)} verdicts right")
        for test, wanted, given, headline in group:
            mark = "right" if wanted == given else f"WRONG, wanted {wanted}"
            terminalreporter.line(f"{test}: {mark}\n    {given}: {headline}")
