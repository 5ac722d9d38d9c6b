import json
import sys

import pytest

from vmtrace.analysis.gc import analyse_gc
from vmtrace.analysis.gc.tuning import AS_IT_IS, DISABLE, Measurement, Setting, judge

MB = 1 << 20
MILD, STRONG = Setting("mild", "", "mild()"), Setting("strong", "", "strong()")


def runs(gc_ms, *, noise=0.02, pause_ms=50, peak_mb=200, rest_ms=1000):
    gc_times = [gc_ms * 1000 * (1 + noise * swing) for swing in (-1, 0, 1, 0.5, -0.5)]
    return [Measurement(us, pause_ms * 1000, us + rest_ms * 1000, peak_mb * MB) for us in gc_times]


def judged(candidates):
    return judge({AS_IT_IS: runs(400), **candidates}, {}, [])


@pytest.mark.parametrize(
    ("candidate", "verdict"),
    [
        (runs(100), "wins"),
        (runs(380), "saves too little"),
        (runs(280, noise=0.8), "within the noise"),
        (runs(100, peak_mb=300), "needs more memory"),
        (runs(100, pause_ms=90), "pauses longer"),
        (runs(100, rest_ms=1500), "runs slower"),
        ([], "the program failed"),
    ],
)
def test_only_a_measurable_win_with_no_harm_is_recommended(candidate, verdict):
    tuning = judged({MILD: candidate})
    assert {trial.setting: trial.verdict for trial in tuning.trials} == {"as it is": "", "mild": verdict}
    assert (tuning.recommended is not None) == (verdict == "wins")


def test_the_mildest_of_the_best_is_chosen_and_disabling_is_a_last_resort():
    assert judged({MILD: runs(105), STRONG: runs(100), DISABLE: runs(0)}).recommended.setting == "mild"
    assert judged({MILD: runs(200), STRONG: runs(100)}).recommended.setting == "strong"
    assert judged({MILD: runs(300), DISABLE: runs(0)}).recommended.setting == "disable"


def test_settings_reach_an_unedited_program(cli):
    source = """
        import gc, vmtrace
        with vmtrace.span("job"):
            print(gc.get_threshold()[0], gc.isenabled(), gc.get_freeze_count())
            gc.collect()
            print(gc.get_freeze_count() > 1000)
    """
    run = cli.record(source, env={"VMTRACE_GC_SETTING": "50000,20,100 freeze disable"})
    words = run.stdout.split()
    assert (words[:2], words[3]) == (["50000", "False"], "True")
    assert analyse_gc([run.trace]).lost == {}


def test_every_setting_is_measured(cli):
    program = cli.write("""
        import gc, time
        gc.callbacks.append(lambda *_: time.sleep(0.001))
        print(len([[number] for number in range(30_000)]))
        gc.collect(); gc.collect(); gc.collect()
    """)
    done = cli("tune", "--repeat", "2", "--json", "--", sys.executable, program)
    trials = {trial["setting"]: trial for trial in json.loads(done.stdout)["trials"]}
    assert {"as it is", "threshold 50,000"} < set(trials)
    assert {trial["runs"] for trial in trials.values()} == {2}
    assert trials["as it is"]["gc_us"]["mean"] > 6000
    assert 4 * MB < trials["as it is"]["peak_bytes"]["mean"] < 45 * MB  # Less than vmtrace's own.


def test_a_program_that_hardly_collects_runs_once(cli):
    done = cli("tune", "-c", "import gc; gc.disable()")
    assert (done.returncode, "nothing to tune" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-c", "1 / 0"], "status 1. ZeroDivisionError"),
        (["--", "true"], "Only Python"),
        ([], "Nothing to run"),
    ],
)
def test_what_cannot_be_tuned(cli, words, message):
    done = cli("tune", *words)
    assert (done.returncode, message in done.stderr) == (2, True)
