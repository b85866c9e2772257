"""Which of a project's files are compiled, each on its own."""

import posixpath
import re
from collections.abc import Collection, Mapping

_INCLUDED = re.compile(r'^[ \t]*+#[ \t]*+include[ \t]*+["<](?:\.\.?/)*+([^">\n]{1,1000})', re.MULTILINE)


def translation_units(files: Mapping[str, str], suffixes: Collection[str]) -> list[str]:
    """The sources that no other file includes."""
    included = {name for text in files.values() for name in _INCLUDED.findall(text)}
    endings = tuple(f"/{name}" for name in included if posixpath.splitext(name)[1] in suffixes)
    return [path for path in files if posixpath.splitext(path)[1] in suffixes and not f"/{path}".endswith(endings)]
