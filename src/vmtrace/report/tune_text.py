"""The outcome of `vmtrace tune` as text."""

from collections.abc import Callable

from vmtrace.analysis.gc.tuning import Figure, Tuning
from vmtrace.report.gc_text import print_caveats, print_lines_to_paste
from vmtrace.report.terminal import Terminal, counted, duration, size


def _with_noise(figure: Figure | None, show: Callable[[float], str]) -> str:
    if figure is None:
        return "-"
    if figure.margin is None or not figure.mean:
        return show(figure.mean)
    return f"{show(figure.mean)} +/-{figure.margin / figure.mean:4.0%}"


def print_tuning(tuning: Tuning) -> None:
    terminal = Terminal()
    runs = max(trial.runs for trial in tuning.trials)
    terminal.heading(f"Means of {counted(runs, 'run')}, with 95% intervals" if runs > 1 else "One run")
    rows = [
        [
            trial.setting,
            _with_noise(trial.gc_us, duration),
            _with_noise(trial.longest_pause_us, duration),
            _with_noise(trial.peak_bytes, size),
            _with_noise(trial.wall_us, duration),
            trial.verdict,
        ]
        for trial in tuning.trials
    ]
    terminal.table(["Setting", ">GC time", ">Longest pause", ">Peak memory", ">Run time", ""], rows, indent=2)
    if tuning.recommended:
        terminal.heading(f"Recommended: {tuning.recommended.setting}. Add to the start of the program:")
        print_lines_to_paste(tuning.recommended.fix)
    elif len(tuning.trials) > 1:
        terminal.heading("No setting measurably wins. Leave the collector as it is.")
    else:
        terminal.heading("This program hardly collects, so there is nothing to tune.")
    print_caveats(terminal, tuning.lost, tuning.notes)
