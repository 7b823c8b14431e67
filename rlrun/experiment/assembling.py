"""One experiment's settings to its trials, and to the form in which `resolve` prints it."""

from typing import Any

from rlrun.experiment.algorithms import ALL, algorithm_named
from rlrun.experiment.blocks import Block
from rlrun.experiment.experiment_keys import EXPERIMENT_KEYS
from rlrun.experiment.findings import Invalid, located
from rlrun.experiment.layering import merged
from rlrun.experiment.overrides import Override, overridden
from rlrun.experiment.points import Point, PointReader
from rlrun.experiment.ranking import settle_metric, settle_scheduler
from rlrun.experiment.records import Experiment, Scheduler, repeat_seed
from rlrun.experiment.schedulers import Mutations, read_mutations, read_schedule, read_scheduler
from rlrun.experiment.search import GRID, is_search
from rlrun.experiment.settings import Settings
from rlrun.experiment.sweep import Member, Room, Sweep
from rlrun.experiment.trial import Trial
from rlrun.experiment.writing import written_experiment


class Assembly:
    """Checks the options and the size of the sweep on construction, and each trial in `expand`."""

    def __init__(self, typed: Block, overrides: list[Override], reader: PointReader, room: Room) -> None:
        self._reader, self._findings = reader, reader.findings
        errors = self._findings.errors_met
        tree = overridden(typed, overrides, self._findings)
        self.options = Settings(EXPERIMENT_KEYS, None, self._findings)
        self.options.read(tree.without(*(key for key in tree if key not in EXPERIMENT_KEYS.rules)))
        self._check_options()
        self._scheduler_keys = self._typed_scheduler()
        self._mutations = self._read_mutations(self._scheduler_keys, tree)
        self._schedule = self._read_schedule(tree)
        self._sweep = self._sized_sweep(typed, overrides, room)
        self._members: list[Member] = []
        self._scheduler: Scheduler | None = None
        self.is_sound = self._findings.errors_met == errors

    def expand(self) -> None:
        errors, options = self._findings.errors_met, self.options
        self._members = self._sweep.members(self._mutations)
        if self._mutations:
            self._members = [member._replace(repeat=index) for index, member in enumerate(self._members)]
        if points := [member.point for member in self._members]:
            self._metric = settle_metric(options, points)
            self._settle_seeds()
            self._check_cap(points)
            if keys := self._scheduler_keys:
                self._scheduler = settle_scheduler(
                    keys, options.sources["scheduler"], self._mutations, points
                )
        self.is_sound &= self._findings.errors_met == errors and bool(points)

    def experiment(self, stem: str) -> Experiment:
        """Its trials' ids are the stem and a number."""
        values, name = self.options.values, self._reader.experiment.key
        seeds = values.get("seeds") or [None]
        digits = len(str(len(self._members) * len(seeds) - 1))
        pairs = ((member, seed) for member in self._members for seed in seeds)
        trials = tuple(
            self._trial(f"{stem}-{index:0{digits}}", name, member, seed)
            for index, (member, seed) in enumerate(pairs)
        )
        scheduling = self._scheduler_keys.sources if self._scheduler_keys else {}
        return Experiment(
            name=name,
            trials=trials,
            metric=self._metric,
            mode=values.get("mode", "max"),
            max_total_timesteps=values.get("max_total_timesteps"),
            max_concurrent_trials=values.get("max_concurrent_trials"),
            loggers={
                path: keywords for logger in values.get("loggers", ()) for path, keywords in logger.items()
            },
            scheduler=self._scheduler,
            populations=tuple(
                tuple(trial.id for trial in trials[i :: len(seeds)]) for i in range(len(seeds))
            ),
            schedule=tuple(self._schedule),
            places=self.options.sources | {f"scheduler.{key}": place for key, place in scheduling.items()},
        )

    def written(self) -> dict[str, Any]:
        values = self.options.values
        options = {
            name: values.get(name) for name in ("seeds", "max_total_timesteps", "max_concurrent_trials")
        }
        if "metric" in values or "mode" in values or self._scheduler:
            options |= {"metric": self._metric, "mode": values.get("mode", "max")}
        options["scheduler"] = self._scheduler and self._scheduler.as_data()
        options["schedule"] = self._schedule
        options |= {name: values.get(name) for name in ("loggers", "storage_path")}
        written = written_experiment(self._members, {key: value for key, value in options.items() if value})
        if "drawn_seed" in values and not values.get("seeds"):
            written["drawn_seed"] = values["drawn_seed"]
        return written

    def _sized_sweep(self, typed: Block, overrides: list[Override], room: Room) -> Sweep:
        changes = [change for change in overrides if change.path[0] not in EXPERIMENT_KEYS.rules]
        base, entries = typed.without(*EXPERIMENT_KEYS.rules), []
        listed = self.options.values.get("trials") or [Block()]
        room.take(len(listed), base, self._reader.experiment)
        for entry in listed:
            tree = overridden(merged(base, entry.without("params", "repeat")), changes, self._findings)
            entries.append((self._without_seed_grid(tree), entry))
        sweep = Sweep(entries, self.options, self._reader)
        sweep.reserve(room, len(self.options.values.get("seeds") or [None]))
        return sweep

    def _trial(self, trial_id: str, experiment: str, member: Member, listed_seed: int | None) -> Trial:
        fields = member.point.fields
        given = member.point.seed if listed_seed is None else listed_seed
        seed = self.options.values.get("drawn_seed") if given is None else given
        seed = None if seed is None else repeat_seed(seed, member.repeat)
        if fields["run"] not in ALL and given is not None:
            fields = {**fields, "config": {**fields["config"], "seed": seed}}
        return Trial(
            id=trial_id,
            experiment=experiment,
            params=member.params,
            seed=seed,
            repeat=member.repeat,
            search_path=tuple(self._reader.locator.folders),
            places=member.point.places,
            **fields,
        )

    def _without_seed_grid(self, tree: Block) -> Block:
        """A grid over `config.seed` is the classic way to write `seeds`."""
        config: Any = tree.get("config")
        seeds: Any = config.get("seed") if isinstance(config, Block) else None
        if not (is_search(seeds) and list(seeds) == [GRID]):
            return tree
        source = config.sources["seed"].spelt("config.seed")
        if checked := self.options.checked(EXPERIMENT_KEYS.check_of("seeds", None), seeds[GRID], source):
            self.options.put("seeds", checked, source)
        tree = tree.copy()
        tree["config"] = config.without("seed")
        return tree

    def _check_options(self) -> None:
        options = self.options
        for logger in options.values.get("loggers", ()):
            self._reader.locator.check_code(next(iter(logger)), options.sources["loggers"])
        if "://" in (options.values.get("storage_path") or ""):
            options.say_of("storage_path", "warning", "replaced", "is not applied: run folders are local.")
            options.take("storage_path")
        if options.values.get("name", self._reader.experiment.key) != self._reader.experiment.key.strip():
            options.say_of("name", "info", "dropped", "is dropped: the experiment has a name already.")
        if options.values.get("schedule") and options.values.get("scheduler"):
            self._findings.error(
                "conflict", "A schedule cannot run under a scheduler.", options.sources["schedule"]
            )

    def _typed_scheduler(self) -> Settings | None:
        if not (value := self.options.values.get("scheduler")):
            return None
        scheduler = read_scheduler(value, self.options.sources["scheduler"], self._findings)
        for name in ("metric", "mode"):
            if scheduler and (taken := scheduler.take(name)):
                self.options.put(name, *taken)
        return scheduler

    def _read_mutations(self, scheduler: Settings | None, tree: Block) -> Mutations:
        block = scheduler.values.get("hyperparam_mutations") if scheduler else None
        run = self._sole_run(tree, "scheduler") if block else None
        return read_mutations(block, run, self._findings) if block and run else {}

    def _read_schedule(self, tree: Block) -> list[dict[str, Any]]:
        entries = self.options.values.get("schedule")
        run = self._sole_run(tree, "schedule") if entries else None
        if not (entries and run):
            return []
        return read_schedule(entries, run, self.options.sources["schedule"], self._findings)

    def _check_cap(self, points: list[Point]) -> None:
        uncounted = (p for p in points if p.fields["run"] not in ALL and not p.fields.get("env_steps_key"))
        if self.options.values.get("max_total_timesteps") and any(uncounted):
            message = "needs env_steps_key, the result in which your Trainable counts its env steps."
            self.options.say_of("max_total_timesteps", "error", "missing-key", message)

    def _sole_run(self, tree: Block, needed_by: str) -> str | None:
        """None if `run` is wrong, which the reading of a point will say."""
        if is_search(tree.get("run")) or any(
            "run" in entry for entry in self.options.values.get("trials") or ()
        ):
            message = f"With this {needed_by}, all trials must run the same algorithm."
            self._findings.error("conflict", message, self.options.sources[needed_by])
            return None
        try:
            return algorithm_named(str(tree.get("run")).strip())
        except Invalid:
            return None

    def _settle_seeds(self) -> None:
        """Leaves `seeds` set wherever one list of seeds serves all members."""
        options, point = self.options, self._members[0].point
        own = {member.point.seed for member in self._members}
        if own == {None}:
            return
        source = next(m.point.places["config.seed"] for m in self._members if m.point.seed is not None)
        if not options.values.get("seeds"):
            options.take("seeds")
        if len(own) == 1:
            options.put("seeds", [point.seed], source)
        elif listed := options.sources.get("seeds"):
            if listed.layer == source.layer:
                self._findings.error(
                    "conflict", f"{source.key} cannot vary beside {located(listed)}.", source
                )
            elif listed.layer < source.layer:
                options.take("seeds")
