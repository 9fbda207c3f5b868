"""`jurybox scale`: turn any table of votes into a scale."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from jobs.inputs import read_rows
from jurybox.errors import InputError
from jurybox.folder import RunFolder, Summary
from jurybox.report.page import render
from jurybox.report.scale import scale_sections
from jurybox.scales.fit import Method, fit_scales
from jurybox.scales.references import read_direct_scores, read_ratings
from jurybox.scales.review import About, Review
from jurybox.scales.votes import COLUMNS, HEADERS
from jurybox.sources import Source, TableFile
from jurybox.spec import Elo
from jurybox.tables import Table

RESULTS = ("scale.parquet", "answerers.parquet", "judges.parquet", "report.html")
_ITEMS_AT_EACH_END = 3
_JUDGES_IN_SUMMARY = 30


def scale(
    votes: Source,
    out: RunFolder,
    method: str = "bradley-terry",
    where: Sequence[str] = (),
    elo_step: float | None = None,
    ratings: Source | None = None,
    scores: Source | None = None,
) -> Summary:
    if scores and not ratings:
        raise InputError("--scores are compared with the scale on --ratings, so give both.")
    if elo_step is not None and not (method == "elo" and elo_step):
        raise InputError("--elo-step is above 0, and goes with --method elo.")
    TableFile.of(votes).require_known(COLUMNS)
    table = read_rows(votes, "votes.parquet", (), where, HEADERS)
    about = About(
        {}, read_ratings(ratings) if ratings else None, read_direct_scores(scores, None) if scores else {}
    )
    summary = write_scale(table, out, Method(method, Elo(step=elo_step) if elo_step else Elo()), about)
    if ratings and not any(own["agreement"] for own in summary["scales"]):
        print(f"No two connected items have different scores in {ratings}. Check its ids and criteria.")
    return out.write_summary(summary)


def write_scale(votes: Table, out: RunFolder, method: Method, about: About) -> Summary:
    reviews, texts = [Review(own, about) for own in fit_scales(votes, method)], about.texts
    out.discard(*RESULTS)
    out.write_table("scale.parquet", pa.concat_tables(own.items for own in reviews))
    out.write_table("judges.parquet", pa.concat_tables(own.judges for own in reviews))
    if reviews[0].answerers is not None:
        out.write_table("answerers.parquet", pa.concat_tables(own.answerers for own in reviews))
    out.write_text("report.html", render("Scale", scale_sections(reviews, method.name, texts)))
    summary = {
        "method": method.name,
        "votes": (used := sum(own.votes for own in reviews)),
        "missing_votes": sum(own.missing_votes for own in reviews),
        "votes_against_self": len(votes) - used,
        "scales": [_summary(own, texts) for own in reviews],
    }
    print(*describe_scale(summary), f"Report: {out.place / 'report.html'}", sep="\n")
    return summary


def describe_scale(summary: Summary) -> list[str]:
    lines = []
    for own in summary["scales"]:
        of = f" of {own['criterion']}" if own["criterion"] else ""
        for title, ranking in (("Answerers", own["answerers"]), ("Scale", own)):
            if not ranking:
                continue
            notes = [summary["method"]]
            notes += [f"the largest of {ranking['components']:,} unconnected groups"] * (
                ranking["components"] > 1
            )
            notes += [f"{ranking['unrated_items']:,} have no vote"] * (ranking["unrated_items"] > 0)
            lines.append(f"{title}{of} ({', '.join(notes)})")
            for end in ("top", "bottom"):
                for place, row in enumerate(ranking[end]):
                    text = " ".join(row.get("text", "").split())[:80]
                    lines.append(
                        f"  {'' if place else end:<7}{row['rating']:6.0f}  {row['item']}  {text}".rstrip()
                    )
        lines += [
            f"  {row['all_pairs']:.1%} of rated pairs are in order by {row['source']}"
            for row in own["agreement"][:2]
        ]
        lines += [f"  {own['warning']}"] if own["warning"] else []
    return lines


def _summary(review: Review, texts: Mapping[str, str]) -> Summary:
    curves = review.curves
    return {
        "criterion": review.criterion or None,
        **_ends(review.items, texts),
        "answerers": None if review.answerers is None else _ends(review.answerers, {}),
        "judges": review.judges[:_JUDGES_IN_SUMMARY].to_pylist(),
        "warning": review.warning,
        "agreement": review.agreement,
        "quality": curves
        and {
            "against": curves.against,
            "by_calls": [point._asdict() for point in curves.by_calls],
            "by_panel": [point._asdict() for point in curves.by_panel],
            "saturation_calls": curves.saturation(),
        },
    }


def _ends(ratings: pa.Table, texts: Mapping[str, str]) -> Summary:
    ratings = ratings.filter(~pc.field("filler")) if "filler" in ratings.column_names else ratings
    largest = ratings.filter(pc.field("component") == 0)
    top = min(_ITEMS_AT_EACH_END, (len(largest) + 1) // 2)
    ends = {"top": largest[:top], "bottom": largest[max(top, len(largest) - _ITEMS_AT_EACH_END) :]}
    return {
        "items": len(ratings),
        "unrated_items": ratings["rating"].null_count,
        "components": pc.count_distinct(ratings["component"]).as_py(),
        **{
            end: [
                {"item": row["item"], "rating": row["rating"]}
                | ({"text": texts[row.get("case", row["item"])]} if texts else {})
                for row in rows.to_pylist()
            ]
            for end, rows in ends.items()
        },
    }
