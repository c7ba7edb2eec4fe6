"""The page of the report, and its summary of scores."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from uie_distill.common.json_types import JsonObject
from uie_distill.common.writing import open_atomic
from uie_distill.evaluation.caveats import format_count
from uie_distill.evaluation.curves import Curves
from uie_distill.evaluation.matching import Kind
from uie_distill.evaluation.metrics import get_kind_scores
from uie_distill.evaluation.mistakes import TextMistakes
from uie_distill.evaluation.report.chart_sections import build_probability_section, build_training_section
from uie_distill.evaluation.report.markup import Markup, build_element, build_note, build_section, build_table, join_markup
from uie_distill.evaluation.report.text_sections import build_change_section, build_mistake_section
from uie_distill.evaluation.results import Results
from uie_distill.evaluation.tables import (
    INTERVAL_LEGEND,
    build_label_rows,
    build_summary_rows,
    describe_difference,
    format_interval,
    format_percent,
    get_score_name,
    get_scored_kinds,
)

_TITLE = "uie-distill report"


def _build_card(title: str, value: str, interval: str, details: str) -> Markup:
    headline = build_element("p", build_element("strong", value), build_element("small", interval))
    return build_element("div", build_element("h3", title), headline, build_note(details), class_="card")


def _build_score_card(results: Results, kind: Kind) -> Markup:
    scores = get_kind_scores(results, kind)
    intervals = results["intervals"]
    precision = f"precision {format_percent(scores['precision'])} {format_interval(intervals[f'{kind}_precision'])}"
    recall = f"recall {format_percent(scores['recall'])} {format_interval(intervals[f'{kind}_recall'])}"
    title = f"{kind.capitalize()} {get_score_name(results)}"
    return _build_card(
        title, format_percent(scores["f1"]), format_interval(intervals[f"{kind}_f1"]), f"{precision}\n{recall}"
    )


def _build_header(results: Results) -> Markup:
    reference = "gold labels" if results["reference"] == "gold" else "a teacher's answers"
    note = build_note(
        f"{results['model']} on {format_count(results['texts'], 'text')}, against {reference}, matched by "
        f"{results['match']}. Scores are percentages; {INTERVAL_LEGEND}."
    )
    caveats = [build_element("p", caveat, class_="caveat") for caveat in results["caveats"]]
    cards = [_build_score_card(results, kind) for kind in get_scored_kinds(results)]
    cards.append(_build_card("Speed", f"{results['texts_per_second']:,.1f}", "texts/s", "from texts to results"))
    return build_element("header", build_element("h1", _TITLE), note, *caveats, build_element("div", *cards, class_="cards"))


def _build_model_section(results: Results) -> str:
    if len(results["models"]) == 1 and "unseen" not in results:
        return ""
    conclusions = [build_note(describe_difference(item, results)) for item in results["differences"]]
    return build_section("Models", build_table(build_summary_rows(results)), *conclusions, id_="models")


def _build_page(body: Markup) -> str:
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    script = files(__package__).joinpath("filter.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<title>{_TITLE}</title>
<style>{style}</style>
{body}
<script type="module">{script}</script>
</html>
"""


def write_report(
    path: str | Path,
    results: Results,
    curves: Mapping[Kind, Curves],
    history: Sequence[JsonObject],
    mistakes: Sequence[TextMistakes],
) -> None:
    """`curves`, `history` and `mistakes` are those of the primary model."""
    body = join_markup(
        _build_header(results),
        _build_model_section(results),
        build_probability_section(curves),
        build_section(f"Scores of {results['model']} by label", build_table(build_label_rows(results)), id_="labels"),
        build_training_section(history, get_scored_kinds(results)),
        build_change_section(results["differences"]),
        build_mistake_section(results["model"], mistakes),
    )
    with open_atomic(path) as file:
        file.write(_build_page(body).encode(errors="backslashreplace"))
