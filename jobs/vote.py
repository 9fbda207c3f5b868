"""`jurybox vote`: have judges vote on the paper's schedule, and turn the votes into an Elo scale."""

from collections import Counter

from cluster.session import Session
from jobs.judging import Judging
from jobs.scale import write_scale
from jurybox.folder import RunFolder, Summary
from jurybox.scales.votes import COLUMNS
from jurybox.scales.voting import VotePlan
from jurybox.spec import Spec
from jurybox.tables import Table


def vote(
    spec: Spec, out: RunFolder, session: Session, dry_run: bool = False, spent_usd: float = 0
) -> Summary:
    plan = VotePlan(spec)
    with Judging(spec, plan.judges, out.path, session, spent_usd) as judging:
        if dry_run:
            return {"votes": judging.estimate(plan.docket())}
        votes = plan.votes_table(judging.collect(plan.docket()))
        out.discard("scale.parquet", "report.html")
        out.write_table("votes.parquet", votes)
        statuses = Counter(votes["status"].to_pylist())
        counts = {"objects": len(plan.objects), "pairs": len(plan.pairs), "statuses": statuses}
        summary = out.write_summary(counts | judging.summary())
        print(f"Votes: {out.path / 'votes.parquet'} ({', '.join(f'{n:,} {s}' for s, n in statuses.items())})")
        judging.require_complete()
    texts = {name: case.whole_text() for name, case in plan.study.cases.items()}
    saved = Table.read(out.path / "votes.parquet", COLUMNS)
    return out.write_summary(summary | write_scale(saved, out, "elo", plan.settings.elo, texts))
