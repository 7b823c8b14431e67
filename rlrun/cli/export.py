"""`rlrun export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli import evaluation_options as shared
from rlrun.cli import options
from rlrun.cli.output import out, plain_table, print_json, stdout_to_stderr


def export(
    checkpoint: shared.Checkpoint,
    onnx: Annotated[Path, typer.Option("--onnx", metavar="FILE", help="The model to write.")],
    trial: shared.Trial = None,
    best: shared.Best = False,
    policy: Annotated[
        str | None, typer.Option("--policy", metavar="NAME", help="Which one, of a multi-agent trial's.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a policy as ONNX, with its observation and action processing.

    \b
    Example:
      rlrun export runs/first --onnx policy.onnx
    """
    from rlrun.api.policies import export_onnx

    shared.check_writable(onnx)
    with stdout_to_stderr():
        exported = export_onnx(checkpoint, onnx, trial=trial, best=best, policy=policy)
    if as_json:
        paths = {"file": str(exported.file.absolute()), "checkpoint": str(exported.checkpoint.absolute())}
        print_json({"schema": 1, **asdict(exported), **paths})
        return
    table = plain_table(("", "name", "type", "shape"), words=range(4))
    for side, ports in (("input", exported.inputs), ("output", exported.outputs)):
        for port in ports:
            table.add_row(side, port.name, port.dtype, " x ".join(map(str, ("batch", *port.shape))))
    out.print(table)
    out.print(f"\nWrote {exported.policy} of {exported.checkpoint} to {exported.file}", soft_wrap=True)
