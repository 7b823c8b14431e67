"""Signals and kills `rlrun train` at seeded random moments, and checks its ledger against the envs' count.

    python benchmarks/faults.py --faults 40 --seed 0
    python benchmarks/faults.py --memory 5000000

Linux only: it finds the run's processes through /proc, by the session that it started them in.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import gymnasium
import yaml

LIMIT = 6000
FAULTS = ("SIGINT to the group", "SIGTERM to all", "SIGUSR1", "two signals", "kill", "kill the group")
MOMENTS = ("start-up", "training", "training", "checkpoint")
PPO = {"train_batch_size": 200, "minibatch_size": 100, "num_epochs": 2, "num_envs_per_env_runner": 2}
PBT = {
    "type": "pbt",
    "time_attr": "timesteps_total",
    "perturbation_interval": 600,
    "hyperparam_mutations": {"lr": {"loguniform": [1e-5, 1e-2]}},
}
SCENARIOS = {
    "PPO": {"run": "PPO", "config": PPO | {"num_env_runners": 2}},
    "DQN": {
        "run": "DQN",
        "config": {"rollout_fragment_length": 20, "min_sample_timesteps_per_iteration": 200},
    },
    "APPO": {
        "run": "APPO",
        "config": {"num_env_runners": 2, "train_batch_size": 200, "min_time_s_per_iteration": 0},
    },
    "sweep": {"run": "PPO", "seeds": [0, 1, 2], "config": PPO},
    "PBT": {"run": "PPO", "num_samples": 3, "scheduler": PBT, "config": PPO},
}


class Tallied(gymnasium.Wrapper):
    """CartPole, slowed down, which appends a byte to a file for each step."""

    def __init__(self, tally):
        super().__init__(gymnasium.make("CartPole-v1"))
        self._tally = os.open(tally, os.O_WRONLY | os.O_APPEND)

    def step(self, action):
        time.sleep(0.0005)
        os.write(self._tally, b".")
        return super().step(action)


@dataclass
class Books:
    tally: int
    reported: int
    """What the ledgers have been told of."""
    reserved: int
    """What they allow for."""


class Victim:
    """One run folder, and the commands that work on it in turn."""

    def __init__(self, folder, scenario, limit=LIMIT):
        self.run, self._file, self._tally = folder / "run", folder / "experiment.yaml", folder / "tally"
        self._limit = limit
        self._tally.touch()
        settings = SCENARIOS[scenario]
        config = {"num_env_runners": 0, "model_config": {"fcnet_hiddens": [16]}, **settings["config"]}
        own = {
            "env": f"{Path(__file__).resolve()}:Tallied",
            "stop": {"timesteps_total": limit},
            "checkpoint_config": {"checkpoint_frequency": 3, "num_to_keep": 2},
            "config": config | {"env_config": {"tally": str(self._tally)}},
        }
        self._file.write_text(yaml.safe_dump(settings | own))

    def suffer(self, fault, moment, rng):
        """Returns False if the run ended before the fault came."""
        before = self.books()
        process = start("train", self._file, "--out", self.run, "--resume")
        self._wait_for(moment, process, before.tally, rng)
        if process.poll() is not None:
            check(process.returncode == 0, f"exit code {process.returncode}: {process.stderr.read()}")
            return False
        inflict(fault, process.pid)
        _, errors = process.communicate(timeout=60)
        check(all_gone_within(5, process.pid), f"processes outlived the driver: {session_of(process.pid)}")
        after = self.books()
        taken = after.tally - before.tally
        if "kill" in fault or fault == "two signals":
            low, high = after.reported - before.reserved, after.reserved - before.reserved
            check(low <= taken <= high, f"the envs took {taken} steps; the ledger allows {low} to {high}")
        else:
            # A signal in Python's first moments, or its last, meets no handler.
            unheard = process.returncode < 0 or "KeyboardInterrupt" in errors
            code = 130 if "SIGINT" in fault else 143
            is_fine = process.returncode in (0, code) or (unheard and (taken == 0 or self._is_finished()))
            check(is_fine, f"exit code {process.returncode}: {errors}")
            booked = after.reserved - before.reserved
            check(taken == booked, f"the envs took {taken} steps, and the ledger has {booked}")
        return True

    def finish(self):
        command = (
            ("resume", self.run)
            if (self.run / "run.json").exists()
            else ("train", self._file, "--out", self.run)
        )
        before, process = self.books(), start(*command)
        output, errors = process.communicate(timeout=600)
        check(process.returncode == 0, f"exit code {process.returncode}: {errors}")
        after, trials = self.books(), json.loads(output)["trials"]
        check(after.tally - before.tally == after.reserved - before.reserved, f"{before} became {after}")
        for trial in trials:
            check(trial["env_steps"] == self._limit, f"{trial['id']} ended at {trial['env_steps']}")
            folder = self.run / "trials" / trial["id"]
            iterations = [json.loads(line)["training_iteration"] for line in lines(folder / "metrics.jsonl")]
            check(iterations == list(range(1, trial["iterations"] + 1)), f"metrics has rows {iterations}")
            check(
                len(lines(folder / "episodes.jsonl")) == trial["episodes"], "episodes are missing or double"
            )
        return sum(trial["lost_env_steps"] for trial in trials)

    def books(self):
        kinds = ("env_steps", "evaluation_env_steps", "discarded_env_steps", "lost_env_steps")
        ledgers = self._ledgers()
        return Books(
            tally=self._tally.stat().st_size,
            reported=sum(ledger["counts"][kind] for ledger in ledgers for kind in kinds),
            reserved=sum(ledger["reserved_env_steps"] for ledger in ledgers),
        )

    def _ledgers(self):
        return [json.loads(path.read_text()) for path in self.run.glob("trials/*/ledger.json")]

    def _is_finished(self):
        return all(ledger["status"] == "finished" for ledger in self._ledgers())

    def _wait_for(self, moment, process, tally, rng):
        def until(condition):
            while process.poll() is None and not condition():
                time.sleep(0.002)

        if moment == "start-up":
            deadline = time.monotonic() + rng.uniform(0.1, 4)
            until(lambda: time.monotonic() > deadline or self._tally.stat().st_size > tally)
            return
        steps = rng.randrange(1, self._limit // 4)
        until(lambda: self._tally.stat().st_size >= tally + (1 if moment == "checkpoint" else steps))
        if moment == "checkpoint":
            until(lambda: any(self.run.glob("trials/*/checkpoint_*.partial")))


def start(*arguments):
    command = [sys.executable, "-m", "rlrun.cli", *map(str, arguments), "--json"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def inflict(fault, driver):
    with suppress(ProcessLookupError):
        if fault == "SIGINT to the group":
            os.killpg(driver, signal.SIGINT)
        elif fault == "SIGUSR1":
            os.kill(driver, signal.SIGUSR1)
        elif fault == "two signals":
            os.kill(driver, signal.SIGTERM)
            time.sleep(0.12)
            os.kill(driver, signal.SIGINT)
        elif fault == "kill":
            os.kill(driver, signal.SIGKILL)
        elif fault == "kill the group":
            os.killpg(driver, signal.SIGKILL)
    if fault == "SIGTERM to all":
        for pid in session_of(driver):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)


def session_of(leader):
    """The live processes of the session, as {pid: name}."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, tail = path.read_text().rpartition(")")
            state, _, _, session = tail.split()[:4]
            if int(session) == leader and state != "Z":
                found[int(path.parent.name)] = head.partition("(")[2]
    return found


def all_gone_within(seconds, leader):
    deadline = time.monotonic() + seconds
    while session_of(leader) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not session_of(leader)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def check(condition, problem):
    if not condition:
        raise AssertionError(problem)


def fault_run(faults, seed):
    rng, done, runs = random.Random(seed), Counter(), 0
    kinds = (kind for _ in count() for kind in rng.sample(FAULTS, len(FAULTS)))
    while done.total() < faults:
        scenario = list(SCENARIOS)[runs % len(SCENARIOS)]
        runs += 1
        with tempfile.TemporaryDirectory() as folder:
            victim = Victim(Path(folder), scenario)
            for _ in range(min(max(1, min(4, faults // len(SCENARIOS))), faults - done.total())):
                fault, moment = next(kinds), rng.choice(MOMENTS)
                print(f"{scenario}: {fault}, in {moment}", flush=True)
                if not victim.suffer(fault, moment, rng):
                    break
                done[fault] += 1
            print(f"{scenario}: ended at its limit, with {victim.finish()} steps booked as lost", flush=True)
    print(f"{done.total()} faults over {runs} runs, and every check held: {dict(done)}")


def memory_run(steps):
    """Prints the private memory of the driver and the trial at each tenth of a long run."""
    with tempfile.TemporaryDirectory() as folder:
        stop = f"stop={json.dumps({'timesteps_total': steps})}"
        file = Path(__file__).parents[1] / "configs" / "cartpole-ppo.yaml"
        process, tenth = start("train", file, "--set", stop, "--out", folder), 1
        print("      steps  driver MB  trial MB")
        while process.poll() is None:
            time.sleep(0.2)
            ledger = next(Path(folder).glob("trials/*/ledger.json"), None)
            done = json.loads(ledger.read_text())["counts"]["env_steps"] if ledger else 0
            trials = [pid for pid, name in session_of(process.pid).items() if name.startswith("ray::Rlrun")]
            if trials and done >= steps * min(tenth / 10, 0.98) and tenth <= 10:
                print(
                    f"{done:11,} {private_megabytes(process.pid):10.1f} {private_megabytes(trials[0]):9.1f}"
                )
                tenth += 1
        check(process.returncode == 0, process.stderr.read())


def private_megabytes(pid):
    return (
        next(int(line.split()[1]) for line in lines(Path(f"/proc/{pid}/status")) if "RssAnon" in line) / 1024
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--memory", type=int, metavar="STEPS", help="measure memory over so many steps instead"
    )
    options = parser.parse_args()
    if options.memory:
        memory_run(options.memory)
    else:
        fault_run(options.faults, options.seed)
