"""Prints as JSON the synopses that python-debian finds in each DIR/PACKAGE/copyright, or none if it refuses the file."""

import json
import pathlib
import sys

from debian import copyright


def synopses(path):
    try:
        parsed = copyright.Copyright(path.read_text(errors="replace").splitlines(keepends=True), strict=False)
    except (copyright.Error, ValueError):
        return []
    licenses = [p.license for p in parsed.all_files_paragraphs()]
    if None in licenses:
        return []
    return [l.synopsis or "unnamed" for l in [parsed.header.license, *licenses] if l]


json.dump({d.name: synopses(d / "copyright") for d in pathlib.Path(sys.argv[1]).iterdir() if (d / "copyright").is_file()}, sys.stdout)
