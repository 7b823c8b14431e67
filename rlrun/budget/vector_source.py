"""Tells a user's vector env by its source text, since importing it could load a simulator or torch."""

import ast
import sys
from functools import cache

from rlrun.import_paths import source_file, split_import_path


@cache
def names_vector_env(env: str, search_path: tuple[str, ...]) -> bool:
    """Whether the class derives from a `VectorEnv`, or the factory mentions one. False where unsure."""
    module, name = split_import_path(env)
    if (file := source_file(module, (*search_path, *sys.path))) is None:
        return False
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    definitions = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    pending = [name]
    while pending:
        name = pending.pop()
        node = definitions.pop(name, None)
        if node is None and (name.endswith("VectorEnv") or name == "make_vec"):
            return True
        parts = node.bases if isinstance(node, ast.ClassDef) else [node] if node else []
        for child in (child for part in parts for child in ast.walk(part)):
            if isinstance(child, ast.Name | ast.Attribute):
                pending.append(child.id if isinstance(child, ast.Name) else child.attr)
    return False
