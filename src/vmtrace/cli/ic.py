"""`vmtrace ic`: the sites that defeat their inline caches."""

from typing import Annotated

from vmtrace.cli.common import Input, Json, Limit, print_json, row_limit
from vmtrace.cli.parameters import Option


def command(
    path: Input,
    everything: Annotated[
        bool,
        Option("--all", help="Also list cold and healthy sites, and those that you cannot change."),
    ] = False,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Rank the sites that defeat their inline caches, each with its reason and its fix.

    \b
    vmtrace run --enable ic_stats -o app.json.gz app.py
    vmtrace ic app.json.gz
    vmtrace ic --all --json app.json.gz
    vmtrace ic isolate-0x5a3c-v8.log
    """
    from msgspec import structs

    from vmtrace.analysis.inline_caches import analyze_caches
    from vmtrace.readers import open_trace

    trace = open_trace(path)
    report = analyze_caches(trace, everything=everything)
    end = row_limit(limit, as_json=as_json or everything, default=10)
    if as_json:
        print_json(
            structs.replace(report, sites=report.sites[:end], deoptimizations=report.deoptimizations[:end])
        )
    else:
        from vmtrace.report.inline_caches import print_caches

        print_caches(report, trace.info, end)
