"""What is kept beside a retrained model, and shown to the person who chooses."""

from pydantic import BaseModel, Field


class LabelResult(BaseModel):
    """Of the reviews with one label. Rejected sounds have the label `unknown`."""

    label: str
    reviews: int = Field(description="How many the new model learnt")
    tested: int = Field(description="How many could be held out")
    current_right: int
    new_right: int
    current_wrong: int = Field(description="Held-out reviews of other labels that got this one")
    new_wrong: int


class Change(BaseModel):
    """Of the unreviewed sounds that were tried, so many would go from one label to another."""

    before: str
    after: str
    count: int


class Comparison(BaseModel):
    current: str = Field(description="The model that was in use when this one was trained")
    verdict: str = Field(description="In plain words")
    tested: int
    current_right: int
    new_right: int
    labels: list[LabelResult]
    unreviewed: int = Field(description="How many unreviewed sounds both models were tried on")
    changes: list[Change]
    notes: list[str]


class Card(BaseModel):
    """`origin` identifies the configured model that it builds on.

    `displaced` has, for each of that model's labels, the labels that take some of its sounds.
    """

    number: int
    name: str
    origin: str
    time: str
    labels: list[str]
    displaced: dict[str, list[str]]
    comparison: Comparison


class Order(BaseModel):
    """One piece of work for the training process. The models are given as paths."""

    data_dir: str
    number: int
    origin: str
    configured: str
    configured_name: str
    current: str
    streams: list[str]
