"""The schema of a sweep's `report` block. Nothing in it changes a fit."""

from typing import Annotated

from pydantic import Field, field_validator

from harness.config.section import Section

Label = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class ReportOptions(Section):
    focus: Label | None = None  # the model that is tested against each of the others
    ablation: list[Label] = []  # the complete model, and then its variants
    anova: bool = False

    @field_validator("ablation")
    @classmethod
    def _has_variants(cls, labels: list[str]) -> list[str]:
        if len(set(labels)) < len(labels):
            raise ValueError("a model is listed twice")
        if len(labels) == 1:
            raise ValueError("list the complete model first, and then at least one variant of it")
        return labels

    @property
    def labels(self) -> list[str]:
        """The models that it names, which the sweep has to have."""
        return list(dict.fromkeys(filter(None, [self.focus, *self.ablation])))
