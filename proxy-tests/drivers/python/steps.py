"""What the Python programs share."""

import os
import re
from contextlib import contextmanager
from decimal import Decimal

URL = os.environ["DATABASE_URL"]
COLUMNS = ["id", "name", "tier", "tags", "balance"]
RENAMED = {"name": "Zoë", "tags": ["new", "a,b"], "balance": Decimal("12.5")}
EVENT_TOTAL = 5000 * 5001 // 2
TO_PROMOTE = range(11, 51)


def pause(message):
    """Hands over to the test, and returns when it has done its part."""
    print(message)
    input()


def sql_state(error):
    """ORMs wrap the driver's error, some of them twice."""
    while error is not None:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if state:
            return state
        error = error.__cause__
    return None


@contextmanager
def fails_with(state):
    """Yields a list that holds the error afterwards."""
    caught = []
    try:
        yield caught
    except Exception as error:
        if sql_state(error) != state:
            raise
        caught.append(error)
    assert caught, f"expected {state}"


def await_approval(caught):
    """Finds the hold in the text that the driver shows by default."""
    hold = re.search(r"/approvals/([0-9a-f-]+)#s=", str(caught[0]))[1]
    pause(f"held as {hold}")
    return hold
