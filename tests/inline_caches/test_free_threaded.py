import sys

import pytest


@pytest.mark.skipif("t" not in sys.abiflags, reason="needs a free-threaded build")
def test_a_free_threaded_build_says_that_it_cannot(cli):
    run = cli.record("print('ran')", "--enable", "ic_stats")
    assert run.stdout == "ran\n"
    assert any("free-threaded" in reason for reason in run.trace.info.lost)
    assert "cannot read the inline caches of a free-threaded build" in cli("ic", run.path).stdout
