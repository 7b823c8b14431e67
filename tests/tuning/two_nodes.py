"""Starts a stock two-node cluster, trains on it, kills one node meanwhile, and prints what happened.

Usage: two_nodes.py EXPERIMENT_FILE RUN_FOLDER TALLY_FOLDER
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_TMPDIR": tempfile.mkdtemp(dir="/tmp"),
}

import shutil

from ray.cluster_utils import Cluster

file, run_folder, tallies = sys.argv[1:]
quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
cluster = Cluster()
try:
    cluster.add_node(num_cpus=1, include_dashboard=False, _system_config=quick_to_notice)
    doomed = cluster.add_node(num_cpus=1)
    command = [sys.executable, "-m", "rlrun.cli", "train", file, "--out", run_folder, "--json"]
    command += ["--address", cluster.address]
    refused = subprocess.run([*command, "--set", "config.num_gpus=1"], capture_output=True, text=True)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    tally = Path(tallies, doomed.node_id)
    while process.poll() is None and not (tally.exists() and tally.stat().st_size > 300):
        time.sleep(0.02)
    cluster.remove_node(doomed, allow_graceful=False)
    output, _ = process.communicate()
    print(json.dumps({"refused": [refused.returncode, refused.stderr], "result": json.loads(output)}))
finally:
    cluster.shutdown()
    shutil.rmtree(os.environ["RAY_TMPDIR"], ignore_errors=True)
