"""`jurybox vote`: have judges vote on the paper's schedule, and turn the votes into an Elo scale."""

from collections.abc import Sequence

from cluster.session import Session
from jobs.judging import Judging, count_statuses
from jobs.scale import write_scale
from jurybox.folder import RunFolder, Summary
from jurybox.scales.votes import COLUMNS
from jurybox.scales.voting import VotePlan
from jurybox.spec import Spec
from jurybox.storage import Place
from jurybox.tables import Table


def vote(
    spec: Spec, out: RunFolder, session: Session, dry_run: bool = False, others: Sequence[Place] = ()
) -> Summary:
    plan = VotePlan(spec)
    with Judging(plan.spec, plan.judges, out.place, session, others) as judging:
        if dry_run:
            return {"votes": judging.estimate(plan.docket())}
        votes = plan.votes_table(judging.collect(plan.docket()))
        out.discard("scale.parquet", "report.html")
        out.write_table("votes.parquet", votes)
        statuses = count_statuses(votes, "Votes", out.place / "votes.parquet")
        counts = {"objects": len(plan.objects), "pairs": len(plan.pairs), "statuses": statuses}
        summary = out.write_summary(counts | judging.summary())
        judging.require_complete()
    texts = {name: case.whole_text() for name, case in plan.study.cases.items()}
    saved = Table.read(out.path / "votes.parquet", COLUMNS)
    return out.write_summary(summary | write_scale(saved, out, "elo", plan.settings.elo, texts))
