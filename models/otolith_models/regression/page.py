"""A regression's evaluation as one HTML page."""

from base64 import b64encode
from html import escape

from matplotlib.figure import Figure

from otolith_models.evaluation.page import _HEAD, _table
from otolith_models.evaluation.plots import _svg
from otolith_models.regression.evaluator import RegressionEvaluation


def render(result: RegressionEvaluation) -> str:
    image = b64encode(_svg(plot(result))).decode()
    parts = [_HEAD, *(f"<p>{escape(line)}</p>" for line in result.headline())]
    parts.append(
        f'<img alt="Answers against true numbers" src="data:image/svg+xml;base64,{image}">'
    )
    for section in result.sections():
        parts.append(f"<h2>{section.title}</h2><p>{section.remark}</p>")
        parts.append(f"<section>{_table(section)}</section>")
    for title, lines in (("Problems", result.problems), ("Notes", result.notes)):
        if lines:
            parts += [f"<h2>{title}</h2><ul>", *(f"<li>{escape(x)}</li>" for x in lines), "</ul>"]
    return "\n".join([*parts, "</html>\n"])


def plot(result: RegressionEvaluation) -> Figure:
    figure = Figure(figsize=(5, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel="True number", ylabel="Answer")
    ends = [pick(clip.true for clip in result.clips) for pick in (min, max)]
    axes.plot(ends, ends, "--", color="grey", linewidth=1)
    for is_outside, marker, name in ((False, ".", "within"), (True, "x", "outside")):
        if own := [clip for clip in result.clips if bool(clip.outside) == is_outside]:
            trues, values = [clip.true for clip in own], [clip.value for clip in own]
            axes.plot(trues, values, marker, label=f"{name} what was learnt")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    return figure
