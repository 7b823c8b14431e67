"""Runs a plan's trials under Tune, and records every report before its trial may go on."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rlrun.budget.plan import Plan, TrialPlan
from rlrun.runs import layout
from rlrun.runs.checkpoint_store import unpack_files
from rlrun.runs.files import Row
from rlrun.runs.ledger import Status
from rlrun.runs.reading import Exploit, Run
from rlrun.runs.run_writer import copy_code
from rlrun.runs.trial_writer import TrialWriter
from rlrun.tuning.loggers import Loggers
from rlrun.tuning.messages import Order, Slice, Start
from rlrun.tuning.pacing import Decision
from rlrun.tuning.placement import Placement
from rlrun.tuning.queueing import Group, groups_to_run
from rlrun.tuning.restarts import Restarts
from rlrun.tuning.signals import StopRequest
from rlrun.tuning.trainable import Rlrun
from rlrun.tuning.tune_internals import TuneLoop
from rlrun.tuning.watcher import Watcher

SIGNAL = "signal"
_PATIENCE_SECONDS = 10


@dataclass(kw_only=True, eq=False)
class Job:
    """One start of one trial."""

    planned: TrialPlan
    group: Group
    writer: TrialWriter
    hold: float | None
    handle: Any
    restarts: Restarts
    launched: float = field(default_factory=time.time)
    queued: float = field(default_factory=time.time)
    nodes_lost_before: int = 0
    placed: bool = False
    reported: bool = False
    can_donate: bool = False
    waiting: bool = False
    stop: str | None = None
    meeting: Row | None = None
    """A decision on its way. It is logged when the trial has carried it out."""


class Driver:
    def __init__(
        self, plan: Plan, run: Run, *, placement: Placement, loggers: Loggers, watcher: Watcher, scratch: Path
    ) -> None:
        self._plan, self._run = plan, run
        self._placement, self._loggers, self._watcher = placement, loggers, watcher
        self._queue = deque(groups_to_run(plan, run))
        self._jobs: dict[str, Job] = {}
        self._copied: set[str] = set()
        self._stopping = False
        self._tune = TuneLoop(Rlrun, scratch, placement_groups=placement.is_cluster)

    def run(self, request: StopRequest, check_ray: Callable[[], None]) -> None:
        began = request.listening_since  # The first trials' start-up includes Ray's.
        try:
            while self._queue or self._jobs:
                if request.repeated:
                    raise KeyboardInterrupt
                if request.signal is not None and not self._stopping:
                    self._stop_all()
                self._admit(began)
                began = time.time()
                for event in self._tune.next_events():
                    job = self._jobs.get(event.trial.trial_id)
                    if job is None or job.handle is not event.trial:
                        continue
                    if event.death is not None:
                        self._died(job, event.death)
                    elif event.result is None:
                        self._begin(job)
                    else:
                        self._record(job, event.result)
                check_ray()
                self._watch()
        finally:
            self._tune.close()

    def _admit(self, began: float) -> None:
        while self._queue:
            group, jobs = self._queue[0], self._jobs.values()
            running = sum(job.group.experiment is group.experiment for job in jobs)
            allowed = self._plan.concurrent_trials[group.experiment.name]
            if running and running + len(group.trials) > allowed:
                return
            unplaced = sum(not job.placed for job in jobs)
            if not self._placement.has_room(group.trials, [job.planned for job in jobs], unplaced=unplaced):
                return
            for planned in self._queue.popleft().trials:
                self._launch(planned, group, Restarts()).launched = began

    def _launch(self, planned: TrialPlan, group: Group, restarts: Restarts) -> Job:
        writer = TrialWriter(self._run.path, planned, metric=group.experiment.metric, restarted=restarts.any)
        resources = self._placement.resources(planned, members=len(group.trials), restarted=restarts.any)
        job = self._jobs[planned.trial.id] = Job(
            planned=planned,
            group=group,
            writer=writer,
            hold=group.pacer.join(writer.trial, writer.meetings),
            handle=self._tune.launch(planned.trial.id, writer.trial.config, resources),
            restarts=restarts,
            nodes_lost_before=self._placement.lost_nodes(),
        )
        return job

    def _begin(self, job: Job) -> None:
        job.placed = True
        self._watcher.progressed(job.planned.trial.id, job.writer.ledger)
        self._loggers.started(job.group.experiment.name, job.handle)
        start = Start(
            trial=self._placement.on_node(job.writer.trial),
            worker_processes=job.planned.worker_processes,
            step_cap=job.writer.step_cap,
            resume_from=job.writer.starting_point(),
            gpu=job.planned.gpus > 0,
            threads=self._placement.threads(
                job.planned, members=len(job.group.trials), trials=len(self._run.trials)
            ),
            required_keys=job.group.pacer.required_keys,
            is_member=len(job.group.trials) > 1,
        )
        self._proceed(job, Order(start=start, hold=_hold(job)))

    def _record(self, job: Job, result: Slice) -> None:
        report, writer, name = result.report, job.writer, job.planned.trial.id
        if not job.reported:
            job.reported = True
            writer.add_seconds("start-up", time.time() - job.launched)
        if result.changed:
            writer.add_seconds("exploits", result.change_seconds)
        job.can_donate |= bool(report.iterations or report.held)
        self._log_meeting(job, changed=result.changed)
        if new_files := set(report.source_files) - self._copied:
            copy_code(self._run.path, job.planned.trial.search_path, new_files)
            self._copied |= new_files
        unpack_files(result.logdir, writer.folder / layout.LOGDIR)
        status: Status = "running"
        if report.error or report.stopped_by:
            # A signal to every process also reaches those that an env started, and the env then fails.
            interrupted = self._stopping if report.error else report.stopped_by == SIGNAL
            status = "interrupted" if interrupted else "failed" if report.error else "finished"
        if not report.error:
            writer.note(unknown=result.unknown)
        writer.record(report, status=status)
        if status == "running" and (report.held is None or self._stopping):
            self._proceed(job)  # First, so that the trial need not wait for loggers and the screen.
        self._loggers.reported(job.group.experiment.name, job.handle, report.iterations)
        for notice in report.notices:
            self._watcher.noticed(notice)
        if status != "running":
            self._end(job)
            return
        self._watcher.progressed(name, writer.ledger)
        if report.held is not None and not self._stopping:
            job.waiting = True
            self._carry_out(job.group.pacer.arrive(name, report.held))

    def _died(self, job: Job, death: Exception) -> None:
        error = f"The trial's process died. {layout.LOG} in the run folder may say why.\n{death}"
        job.writer.end_unreported("interrupted" if self._stopping else "failed", error=error)
        self._end(job, lost_node=self._placement.lost_a_node(death, lost_before=job.nodes_lost_before))

    def _end(self, job: Job, *, lost_node: bool = False) -> None:
        trial, ledger = job.planned.trial, job.writer.ledger
        failed = ledger.status == "failed"
        del self._jobs[trial.id]
        self._loggers.ended(trial.experiment, job.handle, failed=failed)
        self._tune.finish(job.handle, reuse_process=not failed)
        if failed and (notice := job.restarts.grant(trial, ledger, lost_node=lost_node)):
            self._watcher.noticed(notice)
            self._launch(job.planned, job.group, job.restarts)
            return
        self._watcher.progressed(trial.id, ledger)
        if not self._stopping:
            self._carry_out(job.group.pacer.leave(trial.id))

    def _carry_out(self, decisions: list[Decision]) -> None:
        # Donors are asked first, so that they hand over the state on which they were ranked.
        donors = {decision.donor: self._jobs[decision.donor] for decision in decisions if decision.donor}
        donors = {name: job for name, job in donors.items() if job.can_donate}
        states = {name: self._tune.actor(job.handle).learned_state.remote() for name, job in donors.items()}
        for decision in decisions:
            job, donor = self._jobs[decision.trial], donors.get(decision.donor or "")
            job.hold, job.stop = decision.next, decision.stop
            job.meeting = asdict(decision) | {
                "env_steps": job.writer.ledger.counts.env_steps,
                "donor_env_steps": donor and donor.writer.ledger.counts.env_steps,
            }
            state = states.get(decision.donor or "")
            changes = None if decision.donor and donor is None else decision.params
            self._proceed(job, Order(changes=changes, donor_state=state, hold=_hold(job), stop=job.stop))

    def _log_meeting(self, job: Job, *, changed: bool) -> None:
        row, job.meeting = job.meeting, None
        if row is None:
            return
        job.writer.add_meeting(
            row if changed else row | {"params": None, "donor": None, "donor_env_steps": None}
        )
        if changed:
            job.group.pacer.changed(job.planned.trial.with_config(job.writer.ledger.params))
            if row["donor"]:
                self._watcher.exploited(Exploit.from_row(row))

    def _proceed(self, job: Job, order: Order | None = None) -> None:
        if self._stopping and job.stop is None:
            job.stop, job.hold = SIGNAL, None
            order = replace(order or Order(), stop=SIGNAL, hold=_hold(job))
        if order is not None:
            self._tune.actor(job.handle).instruct.remote(order)
        job.waiting = False
        self._tune.proceed(job.handle)

    def _stop_all(self) -> None:
        self._stopping = True
        self._queue.clear()
        self._watcher.stopping()
        for job in list(self._jobs.values()):
            if job.waiting:
                self._proceed(job)
            elif not job.placed:
                job.writer.end_unreported("interrupted")
                self._end(job)

    def _watch(self) -> None:
        late = time.time() - _PATIENCE_SECONDS
        unplaced = [job for job in self._jobs.values() if not job.placed and job.queued < late]
        is_stalled = unplaced and all(job.waiting or not job.placed for job in self._jobs.values())
        if is_stalled and (notice := self._placement.waiting_notice(unplaced[0].planned)):
            self._watcher.noticed(notice)
        self._watcher.ticked()


def _hold(job: Job) -> tuple[str, float | None] | None:
    key = job.group.pacer.time_attr
    return None if key is None else (key, job.hold)
