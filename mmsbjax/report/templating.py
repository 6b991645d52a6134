"""The templates, in which every value is escaped."""

from functools import cache

import jinja2

from mmsbjax.network.times import moment_text
from mmsbjax.report.wording import number_text, odds_text, share_text
from mmsbjax.words import counted, score_text


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "percent": share_text,
        "one_in": odds_text,
        "number": number_text,
        "score": score_text,
        "counted": counted,
        "time": moment_text,
    }
    return environment
