"""Render an HTML template, escaping every value."""

import jinja2
from rich.filesize import decimal

# The tag in `page.html` that identifies a file as a report, and so as safe to replace.
SIGNATURE = b'<meta name="generator" content="corpusflow">'


def render_page(template: str, **values: object) -> bytes:
    """Return the UTF-8 of the file `template` in `templates/`, filled with `values`.

    Templates can use two extra filters: `number` (thousands separators) and `size` (kB, MB and so on).
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,.0f}".format, "size": lambda size: decimal(round(size))}
    # A file name may contain bytes that are not UTF-8, which Python holds as lone surrogates.
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
