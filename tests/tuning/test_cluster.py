import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.api.training import train
from rlrun.experiment.load import load_experiments
from rlrun.notices import UserError
from rlrun.tuning import shipping
from rlrun.tuning.placement import share

ENV = """
import os, time
import gymnasium, ray

class Env(gymnasium.Wrapper):
    def __init__(self, tallies):
        assert "runtime_resources" in __file__, "this is not the copy that was sent to the node"
        super().__init__(gymnasium.make("CartPole-v1"))
        node = ray.get_runtime_context().get_node_id()
        self._tally = os.open(f"{tallies}/{node}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def step(self, action):
        time.sleep(0.002)
        os.write(self._tally, b".")
        return super().step(action)
"""
CARTPOLE = {"run": "PPO", "env": "CartPole-v1", "stop": {"timesteps_total": 1000}}


@pytest.mark.skipif(
    "RLRUN_ISOLATE" not in os.environ,
    reason="RLRUN_ISOLATE must name a command that runs stock Ray with no network but loopback",
)
def test_a_population_on_two_nodes_keeps_its_budget_when_one_is_killed(tmp_path):
    for name in ("project", "tallies", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "project/lab.py").write_text(ENV)
    config = {"num_env_runners": 0, "train_batch_size": 100, "minibatch_size": 100, "num_epochs": 1}
    scheduler = {"type": "pbt", "time_attr": "timesteps_total", "perturbation_interval": 200}
    settings = CARTPOLE | {
        "env": "lab:Env",
        "num_samples": 2,
        "checkpoint_frequency": 2,
        "scheduler": scheduler | {"hyperparam_mutations": {"lr": {"loguniform": [1e-4, 1e-2]}}},
        "config": config | {"env_config": {"tallies": str(tmp_path / "tallies")}},
    }
    (tmp_path / "project/file.json").write_text(json.dumps(settings))
    script = [sys.executable, Path(__file__).with_name("two_nodes.py"), tmp_path / "project/file.json"]
    command = [*shlex.split(os.environ["RLRUN_ISOLATE"]), *script, tmp_path / "run", tmp_path / "tallies"]
    done = subprocess.run(
        command, cwd=tmp_path / "elsewhere", stdout=subprocess.PIPE, timeout=280, check=True
    )

    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["refused"][0] == 2
    assert "needs 1 CPU and 1 GPU on one node" in seen["refused"][1]
    trials = seen["result"]["trials"]
    assert [(trial["status"], trial["env_steps"]) for trial in trials] == [("finished", 1000)] * 2
    assert sorted(trial["restarts"] for trial in trials) == [0, 1]
    assert len(seen["result"]["exploits"]) >= 3
    by_node = [path.stat().st_size for path in (tmp_path / "tallies").iterdir()]
    assert len(by_node) == 2
    assert 2000 <= sum(by_node) <= 2000 + sum(trial["lost_env_steps"] for trial in trials)
    assert (tmp_path / "run/code/lab.py").read_text() == ENV


def test_only_the_users_own_files_are_sent_and_only_if_the_file_names_them(tmp_path, monkeypatch):
    project = tmp_path / "project"
    names = (
        "lab/envs.py",
        "lab/map.csv",
        ".env",
        "env/pyvenv.cfg",
        "env/big.so",
        "runs/a/run.json",
        "runs/a/w",
    )
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("content")

    def sent(env):
        target = tmp_path / env
        shipping.gather_code(
            load_experiments(None, inline=CARTPOLE | {"env": env}, search_path=[project]), target
        )
        assert (target / "rlrun/tuning/trainable.py").exists()
        return sorted(
            path.name for path in target.rglob("*.*") if "rlrun" not in path.relative_to(target).parts
        )

    assert sent("CartPole-v1") == []
    assert sent("lab.envs:Env") == ["envs.py", "map.csv"]
    monkeypatch.setattr(shipping, "MOST_BYTES", 10)
    with pytest.raises(UserError, match="folder of their own"):
        sent("lab.envs:Other")


@pytest.mark.parametrize(
    ("wanted", "nodes", "members", "each"),
    [(3, [8, 8], 4, 3), (3, [8, 8], 5, 2), (2, [1, 1], 5, 0.3333), (1, [1], 4, 0.25), (0.1, [1], 4, 0.1)],
)
def test_a_population_shares_what_the_nodes_have(wanted, nodes, members, each):
    assert share(wanted, nodes, members) == each


def test_an_address_with_no_cluster_is_refused_and_leaves_no_folder(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{unused.getsockname()[1]}"
        for address, problem in (
            (nobody, "Cannot reach"),
            (f"ray://{nobody}", "Ray Client"),
            ("head", "HOST:PORT"),
        ):
            with pytest.raises(UserError, match=problem):
                train(CARTPOLE, out=tmp_path / "run", address=address)
    assert not (tmp_path / "run").exists()
