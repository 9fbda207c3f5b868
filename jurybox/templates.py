"""Users' prompt templates. Only `{name}` and `{{ name }}` are filled in, so JSON examples stay as typed."""

import re
from collections.abc import Mapping

from jurybox.errors import suggest

_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")
_NAMES = {  # Those that a template must use, and those that it may.
    "score": (("answer",), ("question", "criterion", "low", "high")),
    "cases": (("a", "b"), ("question", "criterion", "person")),
    "people": (("a", "b", "case"), ("criterion",)),
}


class Template:
    def __init__(self, text: str) -> None:
        pieces = _PLACEHOLDER.split(text)
        self.names = [double or single for double, single in zip(pieces[1::3], pieces[2::3], strict=True)]
        self._literals = pieces[::3]

    def fill(self, values: Mapping[str, str], varying: str) -> tuple[str, str]:
        """The text before the placeholder `varying`, and the rest. Values are never searched for names."""
        pieces = [self._literals[0]]
        for name, literal in zip(self.names, self._literals[1:], strict=True):
            pieces += (values[name], literal)
        split = 2 * self.names.index(varying) + 1
        return "".join(pieces[:split]), "".join(pieces[split:])


def check_template(kind: str, text: str) -> str:
    (required, optional), names = _NAMES[kind], Template(text).names
    for name in names:
        if name not in required + optional:
            raise ValueError(f"unknown placeholder {{{name}}}. {suggest(name, required + optional)}")
    for name in required:
        if name not in names:
            raise ValueError(f"the template must hold {{{name}}}")
    return text
