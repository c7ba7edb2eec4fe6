"""The bodies of requests and replies. Their docstrings and descriptions appear in the OpenAPI document."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

MAX_TEXT_COUNT = 1_000
MAX_REQUEST_CHARS = 200_000

Threshold = Annotated[float, Field(ge=0.001, le=0.999)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RequestData(_StrictModel):
    text: str | list[str] = Field(
        description=f"One text, or up to {MAX_TEXT_COUNT:,} texts, with up to {MAX_REQUEST_CHARS:,} characters in total."
    )


class RequestParameters(_StrictModel):
    threshold: Threshold | None = Field(None, description="The minimum probability of a result (default: the server's).")
    position_prob: Threshold | None = Field(
        None, description="Taskflow's name for `threshold`. If both are given, they must be equal."
    )
    expected_schema: JsonValue = Field(
        None, alias="schema", description="The model's schema is fixed, so a request that names another is refused."
    )

    @model_validator(mode="after")
    def merge_thresholds(self) -> Self:
        if self.threshold and self.position_prob and self.threshold != self.position_prob:
            raise ValueError(f"threshold is {self.threshold}, but its alias position_prob is {self.position_prob}")
        self.threshold = self.threshold or self.position_prob
        return self


class ExtractionRequest(_StrictModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"data": {"text": ["Nokia is based in Espoo."]}}]})

    data: RequestData
    parameters: RequestParameters | None = None


class ResultItem(BaseModel):
    """A span `text[start:end]` in code points, or a class, which has no offsets."""

    text: str
    start: int | None = Field(None, ge=0)
    end: int | None = Field(None, ge=0)
    probability: float = Field(ge=0, le=1)
    sentiment: str | None = Field(None, description="The sentiment of an opinion.")
    relations: dict[str, list["ResultItem"]] = Field({}, description="The objects of this subject, by predicate.")


class ExtractionReply(BaseModel):
    result: list[dict[str, list[ResultItem]]] = Field(description="For each text, in order, its entities by type.")


class SchemaReply(BaseModel):
    tree: list[JsonValue] = Field(serialization_alias="schema", description="What the model extracts, in UIE's syntax.")
    task_type: str


class HealthReply(BaseModel):
    status: Literal["ok"]


class ErrorReply(BaseModel):
    detail: str = Field(description="The cause and the remedy.")
