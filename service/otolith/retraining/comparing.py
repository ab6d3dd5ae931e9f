"""Two models' answers become counts, and a verdict that claims no more than they show."""

from collections import Counter
from collections.abc import Collection, Mapping

from scipy.special import bdtr

from otolith.retraining.records import Change, Comparison, LabelResult

_FEWEST_FOR_A_VERDICT = 5
_CHANCE = 0.05


def compare(
    current_name: str,
    truth: Mapping[str, str | None],
    current: Mapping[str, str],
    new: Mapping[str, str],
    learnt_before: Collection[str],
    notes: list[str],
) -> Comparison:
    """Labels are by detection. `truth` is None for the unreviewed; `new` has only the held out."""
    tested = [key for key in new if truth[key]]
    results = []
    for label, count in Counter(filter(None, truth.values())).most_common():
        own = [key for key in tested if truth[key] == label]
        others = [key for key in tested if truth[key] != label]
        results.append(
            LabelResult(
                label=label,
                reviews=count,
                tested=len(own),
                current_right=sum(current[key] == label for key in own),
                new_right=sum(new[key] == label for key in own),
                current_wrong=sum(current[key] == label for key in others),
                new_wrong=sum(new[key] == label for key in others),
            )
        )
    fresh = [key for key in tested if key not in learnt_before]
    if len(fresh) < len(tested):
        notes = [
            f"{current_name} had learnt {len(tested) - len(fresh)} of the tested reviews, which"
            " flatters it in the counts by label. The verdict rests on the others.",
            *notes,
        ]
    unreviewed = [key for key in new if not truth[key]]
    changes = Counter((current[key], new[key]) for key in unreviewed if current[key] != new[key])
    return Comparison(
        current=current_name,
        verdict=_verdict([(current[key] == truth[key], new[key] == truth[key]) for key in fresh]),
        tested=len(tested),
        current_right=sum(result.current_right for result in results),
        new_right=sum(result.new_right for result in results),
        labels=results,
        unreviewed=len(unreviewed),
        changes=[Change(before=b, after=a, count=n) for (b, a), n in changes.most_common()],
        notes=notes,
    )


def _verdict(rights: list[tuple[bool, bool]]) -> str:
    """By a one-sided sign test on the reviews where just one model is right."""
    if not rights:
        return (
            "Not tested: there is no review that both models could be tried on unseen."
            " Review more sounds, from different times."
        )
    gained, lost = rights.count((False, True)), rights.count((True, False))
    both = rights.count((True, True))
    counts = (
        f"of {len(rights)} held-out review{'s' * (len(rights) > 1)}, this model got"
        f" {both + gained} right and the one before it {both + lost}."
    )
    if len(rights) < _FEWEST_FOR_A_VERDICT:
        return f"Too few reviews to tell: {counts}"
    if bdtr(min(gained, lost), gained + lost, 0.5) > _CHANCE:
        return f"No clear difference: {counts}"
    return f"{'Better' if gained > lost else 'Worse'}: {counts}"
