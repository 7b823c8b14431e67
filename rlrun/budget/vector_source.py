"""Tells a user's vector env by its source text, since importing it could load a simulator or torch."""

import ast
import sys
from functools import cache
from pathlib import Path


@cache
def names_vector_env(env: str, search_path: tuple[str, ...]) -> bool:
    """Whether the class derives from a `VectorEnv`, or the factory mentions one. False where unsure."""
    module, _, name = env.rpartition(":" if ":" in env else ".")
    stem = module.replace(".", "/")
    names = [module] if module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
    files = (Path(folder) / file for folder in (*search_path, *sys.path) for file in names if module)
    try:
        tree = ast.parse(next(file for file in files if file.is_file()).read_bytes())
    except (StopIteration, OSError, SyntaxError, ValueError):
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
