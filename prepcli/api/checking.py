"""`check`, from a state and a file to a result."""

from collections.abc import Mapping, Sequence

from prepcli.api.options import Options, load_state
from prepcli.api.reporting import reserve_report, write_report
from prepcli.core.errors import DataError, UsageError
from prepcli.core.settings import Format
from prepcli.core.words import did_you_mean, quoted
from prepcli.engine.planning.paths import paths_of
from prepcli.engine.running.applying import guard_for
from prepcli.engine.running.guard import allowed
from prepcli.files.reading.tables import open_table
from prepcli.files.states import state_path
from prepcli.insight.drift.baseline import Baseline
from prepcli.insight.drift.result import Check
from prepcli.insight.drift.scanning import Scan, Scanned
from prepcli.insight.drift.verdict import Verdict


def check_file(
    path: str,
    data: str,
    options: Options | None = None,
    *,
    fail_on_drift: bool = False,
    ignore: Sequence[str] = (),
    format: Format | None = None,
    side_tables: Mapping[str, str] | None = None,
    report: str | None = None,
    allow: Sequence[str] = (),
) -> Check:
    """A fault in the data is a result, not an error. `format` is the one that `apply` would write."""
    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    baseline, policy = Baseline(state, plan, path), options.ledger().policy
    guard, names = guard_for(plan, state.train, allowed(allow)), {*state.inputs, *baseline.summaries}
    for name in ignore:
        if name not in names:
            hint = did_you_mean(name, sorted(names))
            raise UsageError(f"--ignore: the state has no input or joined column {quoted(name)}", hint=hint)
    plan.tables.redirect(plan.uses, side_tables or {})
    named = [*paths_of(use.step for use in plan.uses), *(side_tables or {}).values()]
    with options.outputs([path, data, *named]) as outputs, options.workspace() as workspace:
        reserve_report(report, outputs)
        try:
            source = open_table(data, state.read)
        except DataError as error:
            file, scanned = data, Scanned()
            scanned.faults.stop(error)
        else:
            scan = Scan(plan, baseline, format or source.format, state.write, workspace)
            file, scanned = source.name, scan.run(source)
        scanned.notes += workspace.notes
        found = Verdict(state, plan, baseline, scanned).check(file, policy, guard, fail_on_drift, set(ignore))
        if report is not None:
            from prepcli.insight.report.check_page import check_page

            write_report(report, check_page(found), outputs)
            found.report = report
    return found
