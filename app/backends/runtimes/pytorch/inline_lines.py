"""Makes the lines of C++ that a Python file holds in its strings count as that file's."""

import ast
from difflib import SequenceMatcher

_MOST_LINES = 5000
"""Beyond that, matching them could take long."""


def with_lines_of(path: str, python: str, source: str) -> str:
    """`source`, with `#line` directives."""
    lines, held = source.split("\n"), _lines_in_strings(python)
    if max(len(lines), len(held)) > _MOST_LINES:
        return source
    matcher = SequenceMatcher(None, [each.strip() for each in lines], [text for _, text in held], autojunk=False)
    numbers = {
        at + step: held[there + step][0]
        for at, there, size in matcher.get_matching_blocks()
        for step in range(size)
        if lines[at + step].strip()
    }
    result, counted = [], None
    for at, text in enumerate(lines):
        continues = at and lines[at - 1].rstrip().endswith("\\")
        if numbers.get(at, counted) != counted and not continues:
            counted = numbers[at]
            result.append(f'#line {counted} "{path}"')
        result.append(text)
        counted = counted and counted + 1
    return "\n".join(result)


def _lines_in_strings(python: str) -> list[tuple[int, str]]:
    """Each one's number in the file, and its text. An escape, or a line that is continued, changes their count."""
    found, written = [], python.split("\n")
    for node in ast.walk(ast.parse(python)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            number, last = node.lineno, node.end_lineno or node.lineno
            for text in (each.strip() for each in node.value.split("\n")):
                start = text[:12].partition("{")[0].partition("}")[0]  # doubled in an f-string
                if text and (at := next((at for at in range(number, last + 1) if start in written[at - 1]), None)):
                    found.append((at, text))
                    number = min(at + 1, last)
    return sorted(found, key=lambda each: each[0])
