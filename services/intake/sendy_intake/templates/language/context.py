"""The state of one body while it is rendered."""

from collections.abc import Mapping
from fractions import Fraction
from io import StringIO
from typing import Any, TextIO

from babel import Locale
from liquid import BoundTemplate, RenderContext
from liquid.exceptions import OutputStreamLimitError

from sendy_intake.templates.language.text import HTML, Text

MAX_PART_BYTES = 2 * 1024 * 1024


class Output(StringIO):
    """Keeps the marks of what is written. Variables come as `Text`, so any other string is the template's own."""

    def __init__(self) -> None:
        super().__init__(newline="")
        self._marks: list[str] = []

    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_PART_BYTES:
            raise OutputStreamLimitError("", token=None)
        self._marks.append(text.marks if isinstance(text, Text) else HTML * len(text))
        return super().write(text)

    def getvalue(self) -> Text:
        return Text(super().getvalue(), "".join(self._marks)).sealed()


class Context(RenderContext):
    def __init__(self, template: BoundTemplate, variables: Mapping[str, object], locale: Locale, is_html: bool) -> None:
        super().__init__(template, globals=variables)
        self.locale = locale
        self.is_html = is_html

    def get_buffer(self, buf: TextIO | None = None) -> Output:
        return Output()

    def get_item(self, obj: Any, key: Any) -> Any:
        return super().get_item(obj, int(key) if isinstance(key, Fraction) and key.denominator == 1 else key)
