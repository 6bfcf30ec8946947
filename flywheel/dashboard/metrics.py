"""The figures for Prometheus. They come from the dashboard's cache, and name nothing from a trace."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from flywheel.core.clock import now
from flywheel.core.errors import describe_safely
from flywheel.core.progress import say
from flywheel.dashboard.gating import standings
from flywheel.dashboard.run_history import read_history
from flywheel.insights import rates
from flywheel.insights.live import Insights
from flywheel.intake.exports import Cause
from flywheel.intake.health import intake_status
from flywheel.regression.decision import Verdict as GateVerdict
from flywheel.sdk.counts import DROP_REASONS
from flywheel.statistics.verdict import Verdict as RateVerdict
from flywheel.status.alarms import key_problem, store_problem
from flywheel.status.flow_runs import last_runs
from flywheel.status.parts import part_states
from flywheel.workspace import Workspace

_STORED = {
    "steps": ("steps", "Stored steps."),
    "conversations": ("conversations", "Stored conversations."),
    "steps_prelabelled": ("prelabelled", "Steps that have a pre-label."),
    "steps_reviewed": ("reviewed", "Steps that people have reviewed."),
    "erasures_pending": ("erasures_pending", "Erasures that have not reached every copy."),
}
_SPOOL = {
    "spool_waiting_spans": ("spans_waiting", "Spans that wait to be scrubbed and stored."),
    "spool_oldest_age_seconds": ("oldest_waiting_seconds", "How long the oldest of them has waited."),
    "spool_set_aside_traces": ("traces_set_aside", "Traces that could not be stored."),
    "spool_bytes": ("spool_bytes", "The spool's size on disk."),
}
# Listed here, since a sender chooses the names of the SDK's counts.
_DROPS = (
    *("traces_sampled_out", "spans_without_consent", "logs_without_trace", "records_over_limit", "sdk_refused"),
    *(f"sdk_{reason}" for reason in DROP_REASONS),
)
_QUEUES = ("review", "second_review", "tie_break", "correction", "alternative")

Value = float | None


class Metrics(Collector):
    def __init__(self, workspace: Workspace, insights: Insights) -> None:
        self._workspace, self._insights = workspace, insights

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        """A store that cannot be read is just when the other figures are wanted."""
        sources = {"store": self._store, "spool": self._spool, "gates": self._gates, "serve": self._serve}
        is_read = dict.fromkeys(sources, True)
        for name, source in sources.items():
            try:
                yield from source()
            except Exception as error:
                is_read[name] = False
                say(f"No metrics of the {name}: {describe_safely(error)}")
        yield _by("source_up", "Whether this source of the metrics could be read.", "source", is_read)

    def _store(self) -> Iterator[Metric]:
        view = self._insights.view()
        counts, summary = view.counts(), rates.summary(view)
        yield from (_one(name, words, counts[count]) for name, (count, words) in _STORED.items())
        waiting = {queue: counts[f"awaiting_{queue}"] for queue in _QUEUES}
        yield _by("review_queue", "Questions that wait for an answer, as of the last pull.", "queue", waiting)
        rate = summary["error_rate"]
        yield _one("error_rate", "Faulty steps over steps that made a call or should have.", rate["estimate"])
        yield _one("error_rate_low", "The lower end of its 95% interval.", rate["low"])
        yield _one("error_rate_high", "The upper end of its 95% interval.", rate["high"])
        yield _one("error_rate_target", "The setting rate.target.", summary["target"])
        verdicts = {verdict: verdict == rate["verdict"] for verdict in get_args(RateVerdict)}
        yield _by("error_rate_verdict", "1 for the verdict that holds.", "verdict", verdicts)

    def _spool(self) -> Iterator[Metric]:
        counts = intake_status(self._workspace)
        yield from (_one(name, words, counts[count]) for name, (count, words) in _SPOOL.items())
        limit = self._workspace.settings.intake.spool_megabytes * 2**20
        yield _one("spool_limit_bytes", "The size at which senders are asked to wait.", limit)
        yield _one("spans_received_total", "Spans that the receiver has taken.", counts["spans_received"])
        drops = {reason: counts.get(reason, 0) for reason in _DROPS}
        yield _by("dropped_total", "Spans, logs or traces that were left out.", "reason", drops)
        refusals = {cause.name.lower(): counts[cause.count_name] for cause in Cause}
        yield _by("requests_refused_total", "Requests that the receiver refused.", "reason", refusals)

    def _gates(self) -> Iterator[Metric]:
        history = read_history(self._workspace)
        names = self._workspace.settings.regression.candidates
        runs = [run for run in history.runs if run.header.candidate in names]
        rows = standings(self._workspace, history, runs, in_full=False)
        verdicts = {
            (run.header.candidate, run.header.set_name, verdict): verdict == result.decision.verdict
            for run, result in rows
            if result and result.decision
            for verdict in get_args(GateVerdict)
        }
        yield _by(
            "gate_verdict", "1 for the verdict on a candidate's latest whole run.", "candidate set verdict", verdicts
        )
        passed = {(run.header.candidate, run.header.set_name): run.pass_rate for run, _ in rows}
        yield _by("run_pass_rate", "Of that run, on its set. It is not the production rate.", "candidate set", passed)

    def _serve(self) -> Iterator[Metric]:
        yield _one("key_missing", "1 while the workspace's key cannot be read.", bool(key_problem(self._workspace)))
        yield _one(
            "store_damaged", "1 once a command has met damage in the store.", bool(store_problem(self._workspace))
        )
        runs = {flow: run for flow, run in last_runs(self._workspace).items() if run}
        started = {flow: run.started.timestamp() for flow, run in runs.items()}
        yield _by("flow_last_run_timestamp_seconds", "When the flow last started.", "flow", started)
        succeeded = {flow: run.last_success.timestamp() if run.last_success else 0 for flow, run in runs.items()}
        yield _by("flow_last_success_timestamp_seconds", "When it last ended well, or 0.", "flow", succeeded)
        failed = {flow: run.state in ("failed", "interrupted", "hung") for flow, run in runs.items()}
        yield _by("flow_last_run_failed", "1 if its last run failed, hung or was interrupted.", "flow", failed)
        hangs = {flow: run.hangs for flow, run in runs.items()}
        yield _by("flow_hangs_total", "How often it was ended for making no progress.", "flow", hangs)
        waits = {
            flow: (now() - run.waiting_since).total_seconds() if run.waiting_since else 0 for flow, run in runs.items()
        }
        yield _by("flow_waiting_seconds", "How long it has been waiting for another process.", "flow", waits)
        parts = part_states(self._workspace)
        yield _by("part_up", "1 while this part of serve is up.", "part", {n: p.is_up for n, p in parts.items()})
        restarts = {name: part.restarts for name, part in parts.items()}
        yield _by("part_restarts_total", "How often serve has started it again.", "part", restarts)
        hangs = {name: part.hangs for name, part in parts.items()}
        yield _by("part_hangs_total", "How often that was because it had stopped answering.", "part", hangs)


def _one(name: str, words: str, value: Value) -> Metric:
    return _by(name, words, "", {(): value})


def _by(name: str, words: str, labels: str, values: Mapping[Any, Value]) -> Metric:
    """An undefined figure has no sample."""
    kind = "counter" if name.endswith("_total") else "gauge"
    metric = Metric(f"flywheel_{name.removesuffix('_total')}", words, kind)
    for key, value in values.items():
        if value is not None:
            named = zip(labels.split(), [key] if isinstance(key, str) else key, strict=True)
            metric.add_sample(f"flywheel_{name}", dict(named), float(value))
    return metric
