"""The table of `rank --markdown`, which stands before the first candidate's own."""

from crucible_timer.comments.markdown import code, table
from crucible_timer.model.ranking import Ranking
from crucible_timer.present.ranking import (
    RANKING_HEADER,
    ranking_headline,
    ranking_rows,
    remarks_on,
)


def render_ranking(ranking: Ranking) -> str:
    header = [name.capitalize() for name in (*RANKING_HEADER, "notes")]
    rows = [
        (place, change, code(name), cases, "; ".join(remarks_on(one, code)))
        for one, (place, change, name, cases) in zip(
            ranking.candidates, ranking_rows(ranking), strict=True
        )
    ]
    blocks = [
        ranking_headline(ranking, code),
        table([dict(zip(header, row, strict=True)) for row in rows]),
        f"{code(ranking.candidates[0].name)} against the base:",
    ]
    return "".join(f"{block}\n\n" for block in blocks)
