"""Which of a folder's files are not data, and are left out in silence or with a warning."""

import re
import warnings
from collections.abc import Sequence
from pathlib import PurePosixPath

from dcq.files.hive import is_partition
from dcq.support.errors import DCQError

# What operating systems, editors, version control, Hadoop, Spark and dcq itself leave behind.
_SYSTEM_FOLDER = re.compile(
    r"\.(git|hg|svn|dvc|cache|idea|vscode|ipynb_checkpoints|Trash.*|Spotlight.*|fseventsd)"
    r"|__MACOSX|__pycache__|_temporary"
)
_SYSTEM_FILE = re.compile(
    r"|\.[^.]*|\._.*|\..*\.(crc|done|partial|swp)|\.~lock.*|~\$.*|Thumbs\.db|desktop\.ini"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|.*_\$folder\$",
    re.DOTALL,
)
_DOCUMENT = re.compile(r"(?i)(readme|licen[cs]e|copying|changelog|citation)(\.(md|rst|txt|cff))?")
_NO_TABLES = {".md", ".rst", ".html", ".pdf", ".png", ".jpg", ".py", ".ipynb", ".yaml", ".yml"}
_HUGGING_FACE_DETAILS = {"dataset_info.json", "state.json"}
_SPLIT_FILE = re.compile(r"(train|test|validation|dev)-\d{5}-of-\d{5}.*")
_MAX_NAMED = 10


def is_system_file(name: str) -> bool:
    """Tell whether a program left this file behind, by its name relative to the given folder.

    A name that ends in a slash is no file, and so counts as one to leave out.
    """
    *folders, file = name.split("/")
    return bool(_SYSTEM_FILE.fullmatch(file) or any(map(_SYSTEM_FOLDER.fullmatch, folders)))


def data_among(names: Sequence[str], where: object, format: str | None, hidden: bool) -> list[str]:
    """Choose the files to read, and warn of any other that a person may have put there.

    The names are relative to `where`. Those that start with . or _ count only if `hidden` does.
    """
    names = _without_hugging_face_details(
        [name for name in names if not is_system_file(name)], where
    )
    if not hidden:
        _check_is_one_split(names, where)
    has_folders = any("/" in name.lstrip("/") for name in names)
    visible = [name for name in names if hidden or not _is_hidden(name)]
    data = [name for name in visible if not _is_beside_data(name, format, has_folders)] or visible
    warn_of_left_out(
        sorted(name.lstrip("/") for name in set(names).difference(data)),
        where,
        "hidden or non-data files",
    )
    return data


def warn_of_left_out(names: Sequence[str], where: object, reason: str) -> None:
    if names:
        listed = ", ".join(names[:_MAX_NAMED])
        more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
        warnings.warn(
            f"in {where}, these were left out as {reason}: {listed}{more}. To read one, give its "
            "path",
            stacklevel=2,
        )


def _is_hidden(name: str) -> bool:
    *folders, file = name.split("/")
    named = [folder for folder in folders if folder != "." and not is_partition(folder)]
    return any(part.startswith((".", "_")) for part in (*named, file))


def _is_beside_data(name: str, format: str | None, has_folders: bool) -> bool:
    path = PurePosixPath(name.lstrip("/"))
    if format == "folders":  # A class may be called "license", and a text anything.
        is_readme = path.stem.lower() == "readme"
        return bool(_DOCUMENT.fullmatch(str(path))) and (has_folders or is_readme)
    is_cache = re.fullmatch(r"cache-[0-9a-f]{16}.*\.arrow", path.name)  # Of `Dataset.map`.
    is_no_table = format is None and path.suffix.lower() in _NO_TABLES
    return bool(_DOCUMENT.fullmatch(path.name) or is_cache or is_no_table)


def _check_is_one_split(names: Sequence[str], where: object) -> None:
    """Refuse a folder with several splits, as Hugging Face's hub keeps train and test together."""
    matches = (_SPLIT_FILE.fullmatch(PurePosixPath(name).name) for name in names)
    if len(splits := sorted({match[1] for match in matches if match})) > 1:
        raise DCQError(
            f"{where} holds the splits {', '.join(splits)}; to keep them apart, name the files of "
            f"one, with a pattern that ends in '{splits[-1]}-*'"
        )


def _without_hugging_face_details(names: list[str], where: object) -> list[str]:
    """Drop the JSON files that `save_to_disk` writes, and refuse a folder of several splits."""
    paths = list(map(PurePosixPath, names))
    splits = {path.parent for path in paths if path.suffix == ".arrow"}
    if len(splits) > 1 and any(path.name == "dataset_dict.json" for path in paths):
        listed = ", ".join(sorted(split.name for split in splits))
        raise DCQError(f"{where} holds the splits {listed}; name the folder of one of them")
    return [
        name
        for name, path in zip(names, paths, strict=True)
        if not (path.name in _HUGGING_FACE_DETAILS and path.parent in splits)
        and not (path.name == "dataset_dict.json" and splits)
    ]
