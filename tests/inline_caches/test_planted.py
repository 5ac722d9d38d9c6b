"""Each planted problem is found with its line and classes, and its fixed twin is not."""

import _opcode
import importlib.util
import sys
import sysconfig

import pytest
from running import REPOSITORY, Vmtrace

from vmtrace.analysis.inline_caches import analyze_caches

SCRIPT = REPOSITORY / "benchmarks" / "ic_cases.py"
_spec = importlib.util.spec_from_file_location("ic_cases", SCRIPT)
ic_cases = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(ic_cases)

CLASSES = {
    "megamorphic": {f"Shape{number}" for number in range(8)},
    "polymorphic": {"Cat", "Hen"},
    "class_written": {"Vector"},
    "out_of_versions": {"Settings"},
    "through_getattr": {"Row"},
    "defines_getattr": {"Proxy"},
    "dict_touched": {"Point"},
    "trivial_property": {"Wrapped"},
    "mixed_numbers": {"int", "float"},
    "mixed_comparison": {"int", "float"},
    "globals_changed": set(),
}
HAS_JIT = hasattr(_opcode, "get_executor") and "-jit" in (sysconfig.get_config_var("CONFIG_ARGS") or "")


def line_of(marker):
    lines = SCRIPT.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {marker}"))


def sites_of(folder, *arguments, **options):
    run = Vmtrace(folder).run("--enable", "ic_stats", *arguments, **options)
    report = analyze_caches(run.trace)
    assert report.lost == {}
    return report.sites


@pytest.fixture(scope="module", params=["defaults", "no functions", "JIT"])
def planted(request, tmp_path_factory):
    if request.param == "JIT" and not HAS_JIT:
        pytest.skip("this build has no JIT")
    options = [] if request.param == "defaults" else ["--disable", "functions"]
    environment = {"PYTHON_JIT": int(request.param == "JIT")}
    return sites_of(tmp_path_factory.mktemp("planted"), *options, SCRIPT, "--seconds", 0.15, env=environment)


@pytest.mark.parametrize("case", ic_cases.CASES, ids=lambda case: case.__name__)
def test_a_planted_problem_is_found_on_the_versions_that_have_it(planted, case):
    kind, applies = ic_cases.CASES[case]
    found = [site for site in planted if site.line_num == line_of(f"site: {case.__name__}")]
    if not applies(sys.version_info[:2]):
        assert found == []
        return
    assert {site.kind for site in found} == {kind}
    assert {name for site in found for name in site.receivers} == CLASSES[case.__name__]
    assert all(site.fix for site in found)
    if kind in ("class_written", "out_of_versions"):
        assert f"ic_cases.py:{line_of(f'writer: {case.__name__}')})" in found[0].reason


def test_shares_and_states_are_those_of_the_data(planted):
    by_key = {site.key: site for site in planted}
    assert (by_key["width"].state, by_key["legs"].state) == ("megamorphic", "polymorphic")
    assert list(by_key["width"].shares.values()) == pytest.approx([1 / 8] * 8, abs=0.02)
    assert by_key["width"].slow_share == pytest.approx(7 / 8, abs=0.03)


def test_each_fix_removes_its_finding(tmp_path):
    assert sites_of(tmp_path, SCRIPT, "--fixed") == []


@pytest.mark.parametrize("other_thread", ["idle", "busy"])
def test_a_site_that_is_hot_for_100_ms_in_a_worker_is_found(cli, other_thread):
    program = cli.write(f"""
        import sys, threading
        sys.path.insert(0, {str(SCRIPT.parent)!r})
        from ic_cases import megamorphic, run_for

        # Too much code for one poll to cover.
        crowd = [eval(f"lambda item: item.name{{number}}") for number in range(20_000)]
        calm = lambda: sum(range(1000))
        run_for(calm, 0.2)
        worker = threading.Thread(target=run_for, args=(megamorphic(False), 0.1))
        worker.start()
        while {other_thread == "busy"} and worker.is_alive():
            calm()
        worker.join()
        run_for(calm, 0.1)
    """)
    sites = sites_of(cli.folder, program)
    assert {(site.key, site.state, len(site.receivers)) for site in sites} == {("width", "megamorphic", 8)}


@pytest.mark.parametrize("options", [[], ["--enable", "ic_stats,native"]])
def test_the_recorders_own_hooks_make_no_site_unhealthy(cli, options):
    program = cli.write("""
        import asyncio, threading, time
        from concurrent.futures import ThreadPoolExecutor

        class Table:
            def __getitem__(self, key):
                return key

        def add(first, second):
            return first + second

        async def main(pool, lock, table):
            loop, end = asyncio.get_running_loop(), time.thread_time() + 0.3
            while time.thread_time() < end:
                for number in range(500):
                    add(number, table[number])
                    lock.acquire()
                    lock.release()
                    loop.call_soon
                    pool.submit
                eval("1")
                loop.call_soon(int)
                await asyncio.sleep(0)

        asyncio.run(main(ThreadPoolExecutor(), threading.Lock(), Table()))
    """)
    trace = cli.run(*(options or ["--enable", "ic_stats"]), program).trace
    ours = [s for s in analyze_caches(trace, everything=True).sites if s.script_name == str(program)]
    if options and sys.version_info < (3, 12):
        assert "specializes nothing" in analyze_caches(trace).notes[-1]
        return
    assert len(ours) > 10
    suspicious = [s for s in ours if s.type in ("CallIC", "KeyedLoadIC") or s.key in ("call_soon", "submit")]
    assert [site for site in suspicious if site.hidden != "healthy"] == []
    assert all(site.hidden for site in ours)
