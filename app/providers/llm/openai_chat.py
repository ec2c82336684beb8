"""A Chat Completions model that converts each output schema to the provider's dialect only once."""

from dataclasses import replace
from functools import cached_property

from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_core import to_json


class SchemaCachingChatModel(OpenAIChatModel):
    """An `OpenAIChatModel` that caches converted output schemas."""

    @cached_property
    def _schema_cache(self) -> dict[bytes, OutputObjectDefinition | None]:
        return {}

    def customize_request_parameters(self, parameters: ModelRequestParameters) -> ModelRequestParameters:
        """Return `parameters` with the output schema converted. No request has tools to convert."""
        key = to_json(parameters.output_object)
        if key not in self._schema_cache:
            self._schema_cache[key] = super().customize_request_parameters(parameters).output_object
        return replace(parameters, output_object=self._schema_cache[key])
