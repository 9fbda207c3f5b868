"""`jurybox scale`: turn any table of votes into a scale."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jobs.inputs import read_rows
from jurybox.folder import RunFolder, Summary
from jurybox.report.page import render
from jurybox.report.scale import scale_sections
from jurybox.scales.fit import fit_scale
from jurybox.scales.votes import COLUMNS
from jurybox.spec import Elo
from jurybox.tables import Table

_ITEMS_AT_EACH_END = 3


def scale(votes: Path, out: RunFolder, method: str = "bradley-terry", where: Sequence[str] = ()) -> Summary:
    return out.write_summary(
        write_scale(read_rows(votes, "votes.parquet", COLUMNS, where), out, method, Elo(), {})
    )


def write_scale(votes: Table, out: RunFolder, method: str, elo: Elo, texts: Mapping[str, str]) -> Summary:
    ratings = fit_scale(votes, method, elo=elo)
    out.write_table("scale.parquet", ratings)
    out.write_text("report.html", render("Scale", scale_sections(ratings, votes, method, texts)))
    criteria = ratings["criterion"].unique().to_pylist() if "criterion" in ratings.column_names else [None]
    summary = {
        "method": method,
        "votes": len(votes),
        "missing_votes": votes.texts("winner", optional=True).count(""),
        "scales": [_ends(ratings, criterion, texts) for criterion in criteria],
    }
    print(*describe_scale(summary), f"Report: {out.place / 'report.html'}", sep="\n")
    return summary


def describe_scale(summary: Summary) -> list[str]:
    lines = []
    for own in summary["scales"]:
        groups = f", the largest of {own['components']} unconnected groups" if own["components"] > 1 else ""
        lines.append(
            f"Scale{' of ' + own['criterion'] if own['criterion'] else ''} ({summary['method']}{groups})"
        )
        for end in ("top", "bottom"):
            for place, row in enumerate(own[end]):
                text = " ".join(row.get("text", "").split())[:80]
                lines.append(
                    f"  {'' if place else end:<7}{row['rating']:6.0f}  {row['item']}  {text}".rstrip()
                )
    return lines


def _ends(ratings: pa.Table, criterion: str | None, texts: Mapping[str, str]) -> Summary:
    own = ratings.filter(pc.field("criterion") == criterion) if criterion else ratings
    largest = own.filter(pc.field("component") == 0)
    top = min(_ITEMS_AT_EACH_END, (len(largest) + 1) // 2)
    ends = {"top": largest[:top], "bottom": largest[max(top, len(largest) - _ITEMS_AT_EACH_END) :]}
    return {
        "criterion": criterion,
        "items": len(own),
        "unrated_items": own["rating"].null_count,
        "components": pc.count_distinct(own["component"]).as_py(),
        **{
            end: [
                {"item": row["item"], "rating": row["rating"]}
                | ({"text": texts[row.get("case", row["item"])]} if texts else {})
                for row in rows.to_pylist()
            ]
            for end, rows in ends.items()
        },
    }
