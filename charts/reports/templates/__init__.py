"""The Jinja templates of reports, notebook output and exported charts. Text from files is escaped in all of them."""

import html
import re

import jinja2

from ....schemas.safe_text import printable
from ....schemas.units import plural


def render(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def _escape_markdown(text: object) -> str:
    """Escape only what GitHub would act on, so that the file stays readable as it is."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+#](?= |$|[-#])", r"\\\g<0>", _escape_html(text))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)


def _escape_html(text: object) -> str:
    """Escape the text of an HTML element in Markdown, where GitHub reads no Markdown but still makes links."""
    text = html.escape(" ".join(str(text).split()), quote=False)
    # No backslash stops a mention, an issue's number or a bare URL from becoming a link. A zero-width space does.
    return re.sub(r"(?i)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)", "\\g<0>\u200b", text)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, ""),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value, multiline=True) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(md=_escape_markdown, md_html=_escape_html)
_ENVIRONMENT.globals["plural"] = plural
