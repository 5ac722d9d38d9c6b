"""A made-up web service, as a trace with something for every view of the page."""

import random
import uuid

from trace_builder import TraceBuilder

ROUTES = {"GET /cart": 900, "GET /search": 2500, "POST /checkout": 6000}


def service(requests=300, *, seed=0, slower=1.0, name=lambda text: text, **metadata):
    """Request 7 is the slowest, held up by a collection. `name` may alter every name and file."""
    chance = random.Random(seed)
    builder = TraceBuilder(**metadata)
    file = name("/app/app.py")
    where = [name("render"), file, 20]
    builder.dump("startup", {name("Import:shop"): 30_000, "Python_Execution": 5_000}, kind="startup")
    for number in range(requests):
        route = list(ROUTES)[number % 3]
        times = {
            "python": ROUTES[route] * slower * chance.lognormvariate(0, 0.2),
            name("timer:db"): 700 * chance.lognormvariate(0, 0.8),
            "await": 300 * chance.lognormvariate(0, 1),
        }
        counters = dict(zip(["Python_Execution", name("db"), "Await"], times.values(), strict=True))
        culprits = {"python": {"us": 300, "site": where}}
        if number % 10 == 7:
            kind = "GC_Major" if number % 100 == 7 else "GC_Minor"
            pause_us = (
                900_000 if number == 7 else chance.uniform(2, 9) * (9_000 if kind == "GC_Major" else 50)
            )
            times["gc"] = counters[kind] = pause_us
            generation = 2 * (kind == "GC_Major")
            culprits["gc"] = {"us": pause_us, "what": f"generation {generation}", "site": where}
            figures = {"generation": generation, "collected": 5, "heap_after_bytes": 4e7 + number * 1e4}
            builder.event("X", "gc", kind, {**figures, "reason": "threshold", "site": where}, dur=pause_us)
        builder.dump(
            name(route),
            {counter: round(us, 3) for counter, us in counters.items()},
            breakdown={cause: round(us, 3) for cause, us in times.items()},
            culprits=culprits,
            request_id=name(str(uuid.UUID(int=chance.getrandbits(128))) if number != 8 else "needle"),
            status=200,
            handler=where,
        )
    whole = {"file": file, "count": requests}
    builder.function(name("handle"), 100 * requests, id=1, line=10, total_us=3000 * requests, **whole)
    callers = [[1, requests, 0, 2900 * requests, 2900 * requests]]
    builder.function(name("render"), 2900 * requests * slower, id=2, line=20, callers=callers, **whole)
    return builder
