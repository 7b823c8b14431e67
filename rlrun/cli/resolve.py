"""`rlrun resolve`."""

import sys

from rlrun.cli import options
from rlrun.cli.output import exit_if_strict, print_json, print_notices


def resolve(
    files: options.Files = None,
    overrides: options.Overrides = None,
    experiment: options.Experiment = None,
    strict: options.Strict = False,
    as_json: options.Json = False,
    imports: options.Imports = None,
    file: options.FileOption = None,
    run: options.Run = None,
    env: options.Env = None,
    stop: options.Stop = None,
    config: options.Config = None,
) -> None:
    """Print an experiment file as rlrun understands it.

    The output has today's key names, the defaults that were filled in, and each trial of a sweep. It is an
    experiment file itself, and gives the same trials.

    \b
    Example:
      rlrun resolve configs/cartpole-ppo.yaml --set config.lr=1e-3
    """
    from rlrun.experiment.writing import as_yaml

    experiments = options.experiments_from_options(
        files,
        file_option=file,
        overrides=overrides,
        experiment=experiment,
        imports=imports,
        run=run,
        env=env,
        stop=stop,
        config=config,
    )
    if as_json:
        print_json(experiments.resolved)
    else:
        # Files are read as UTF-8, whatever the terminal's encoding.
        sys.stdout.buffer.write(as_yaml(experiments.resolved).encode())
    print_notices(experiments.notices)
    exit_if_strict(experiments.notices, strict)
