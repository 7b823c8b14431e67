"""`rlrun resolve`."""

import sys

from rlrun.cli import options
from rlrun.cli.output import exit_if_strict, print_json, print_notices


def resolve(
    files: options.Files = None,
    file_option: options.FileOption = None,
    overrides: options.Overrides = None,
    experiment: options.Experiment = None,
    imports: options.Imports = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
) -> None:
    """Print an experiment file as rlrun understands it.

    The output has today's key names, the defaults that were filled in, and each trial of a sweep. It is an
    experiment file itself, which gives the same trials.

    \b
    Example:
      rlrun resolve configs/cartpole-ppo.yaml --set config.lr=1e-3
    """
    from rlrun.experiment.writing import as_yaml

    plan = options.plan_from_options(
        files, file_option=file_option, overrides=overrides, experiment=experiment, imports=imports
    )
    print_notices(plan.notices)
    exit_if_strict(plan.notices, strict)
    if as_json:
        print_json(plan.experiments.resolved)
    else:
        sys.stdout.write(as_yaml(plan.experiments.resolved))
