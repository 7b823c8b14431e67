"""Which files make up a data set."""

from pathlib import Path

SUFFIXES = (".parquet", ".json", ".jsonl")


def data_files(path: str | Path) -> list[Path]:
    """Beside Parquet files, JSON ones are taken to be notes. Hidden files are left out."""
    path = Path(path)
    if not path.is_dir():
        return [path] if path.suffix in SUFFIXES else []
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    return [file for file in files if file.suffix == ".parquet"] or files
