"""`rlrun schema`."""

import json

from rlrun.cli import options


def schema(as_json: options.Json = True) -> None:
    """Print the JSON Schema of the experiment file, for editors.

    With a YAML language server, start a file with `# yaml-language-server: $schema=rlrun.schema.json`.

    \b
    Example:
      rlrun schema > rlrun.schema.json
    """
    from rlrun.experiment.schema import json_schema

    print(json.dumps(json_schema(), indent=1))
