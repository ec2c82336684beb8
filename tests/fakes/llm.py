"""A fake LLM that copies sentences from its prompt according to a script.

It implements the Chat Completions, Anthropic and Google APIs. `script` maps a task name to a function that
takes an `LlmCall` and returns the output: a dict (sent as JSON text), a string, a `TruncatedOutput` or a raw
`FakeResponse`.
"""

import json
import re
import threading
import time
from dataclasses import dataclass
from functools import cached_property

from tests.fakes.server import FakeResponse, RecordedRequest

# A task is identified by the first field of the output format in its system prompt.
TASKS_BY_FIRST_FIELD = {
    "brief": "plan",
    "findings": "analysis",
    "answer": "outline",
    "paragraphs": "section",
    "verdicts": "support",
    "repairs": "repair",
}


class TruncatedOutput(str):
    """Output that ends at the output token limit."""

    output_tokens = 2000


@dataclass
class PromptPassage:
    """A `<passage>` element of a prompt."""

    id: str
    attributes: str
    text: str

    @property
    def sentence(self):
        """The first sentence of the passage, with a citation of the passage."""
        return {"text": re.split(r"(?<=[a-z%)][.!?])\s|\n\n", self.text.strip())[0][:400], "cites": [self.id]}


@dataclass
class LlmCall:
    """A recorded LLM request, with accessors for the parts of its prompt."""

    system: str
    user: str
    request: RecordedRequest

    @cached_property
    def task(self):
        field = re.match(r'\{"(\w+)"', self.system.splitlines()[-1])[1]
        return TASKS_BY_FIRST_FIELD.get(field, field)

    @cached_property
    def passages(self):
        return [
            PromptPassage(*match)
            for match in re.findall(r'<passage id="(\w+)"(.*?)>\n(.*?)\n</passage>', self.user, re.S)
        ]

    @property
    def prompt_suffix(self):
        """The user prompt after the last passage."""
        return self.user.rpartition("</passage>")[2]

    def get_json_value(self, name):
        """Return the value of the prompt line `name: JSON`, or None if there is no such line."""
        match = re.search(rf"^{name}: (.*)$", self.prompt_suffix, re.M)
        return json.loads(match[1]) if match else None

    def find_citation(self, text):
        """Return a `cites` list with the ID of the first passage that contains `text`."""
        return [next(passage.id for passage in self.passages if text in passage.text)]

    @property
    def sentences(self):
        return [json.loads(line) for line in self.prompt_suffix.splitlines() if line.startswith('{"number"')]

    @property
    def is_answer(self):
        return "Your part: the answer" in self.prompt_suffix


def generate_plan(call):
    question = call.get_json_value("Question")
    return {"brief": question, "angles": [{"question": question, "query": question}]}


def generate_analysis(call):
    findings = [{"angle": 1, **passage.sentence} for passage in call.passages]
    return {"findings": findings, "conflicts": [], "gaps": []}


def generate_outline(call):
    numbers = [int(number) for number in re.findall(r"^(\d+)\. ", call.prompt_suffix, re.M)]
    max_sections = int(re.search(r"at most (\d+) sections", call.prompt_suffix)[1])
    headings = ["Background", "Details", "Further points", "Context"][:max_sections]
    sections = [
        {"heading": heading, "findings": numbers[1 + index :: len(headings)], "table": False}
        for index, heading in enumerate(headings)
    ]
    return {"answer": numbers[:1], "sections": sections}


def build_section(*sentences, table=None):
    return {"paragraphs": [{"sentences": list(sentences)}], "table": table}


def generate_section(call):
    return build_section(*(passage.sentence for passage in call.passages))


def generate_verdicts(call):
    return {
        "verdicts": [
            {"number": sentence["number"], "problem": None, "supported": True} for sentence in call.sentences
        ]
    }


def generate_repairs(call):
    return {
        "repairs": [{"number": sentence["number"], "text": None, "cites": []} for sentence in call.sentences]
    }


def build_error_response(status, message="It went wrong.", **fields):
    return FakeResponse({"error": {"message": message, **fields}}, status, {"Retry-After": "0"})


def is_strict_schema(schema):
    """Return whether `schema` follows OpenAI's rules for strict schemas."""
    if isinstance(schema, list):
        return all(map(is_strict_schema, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and not (
        schema.get("additionalProperties") is False and set(schema["required"]) == set(schema["properties"])
    ):
        return False
    return not ("$ref" in schema and len(schema) > 1) and is_strict_schema(list(schema.values()))


class ScriptedLlm:
    """Provides `routes` for a `FakeServer` and records `calls`. Keyword arguments override `script`."""

    def __init__(self, delay=0, **script):
        self.delay = delay
        self.script = {
            "plan": generate_plan,
            "analysis": generate_analysis,
            "outline": generate_outline,
            "section": generate_section,
            "support": generate_verdicts,
            "repair": generate_repairs,
        } | script
        self.calls = []
        self.routes = {
            "/v1/chat/completions": self._handle_openai,
            "/v1/messages": self._handle_anthropic,
            "/v1beta/models/gemini-3.5-flash:generateContent": self._handle_google,
        }

    def get_calls(self, task):
        return [call for call in self.calls if call.task == task]

    def block_task(self, task):
        """Block the calls of `task` until the returned event is set."""
        release_event, generate = threading.Event(), self.script[task]
        self.script[task] = lambda call: release_event.wait(60) and generate(call)
        return release_event

    def _run_script(self, call, build_body):
        self.calls.append(call)
        time.sleep(self.delay)
        output = self.script[call.task](call)
        if isinstance(output, FakeResponse):
            return output
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        output_tokens = output.output_tokens if isinstance(output, TruncatedOutput) else len(text) // 4
        return build_body(
            text, isinstance(output, TruncatedOutput), (len(call.system) + len(call.user)) // 4, output_tokens
        )

    def _handle_openai(self, request):
        body = request.json
        system, user = (message["content"] for message in body["messages"])
        json_schema = body.get("response_format", {}).get("json_schema", {})
        if json_schema.get("strict") and not is_strict_schema(json_schema["schema"]):
            return build_error_response(400, "Every property must be required, and no other allowed.")

        def build_body(text, truncated, input_tokens, output_tokens):
            message = {"role": "assistant", "content": text}
            return {
                "id": "chatcmpl-1",
                "object": "chat.completion",
                "created": 1,
                "model": body["model"],
                "choices": [
                    {"index": 0, "message": message, "finish_reason": "length" if truncated else "stop"}
                ],
                "usage": {
                    "prompt_tokens": input_tokens,
                    "completion_tokens": output_tokens,
                    "total_tokens": input_tokens + output_tokens,
                },
            }

        return self._run_script(LlmCall(system, user, request), build_body)

    def _handle_anthropic(self, request):
        body = request.json
        system = body["system"] if isinstance(body["system"], str) else body["system"][0]["text"]

        def build_body(text, truncated, input_tokens, output_tokens):
            return {
                "id": "msg_1",
                "type": "message",
                "role": "assistant",
                "model": body["model"],
                "content": [{"type": "text", "text": text}],
                "stop_reason": "max_tokens" if truncated else "end_turn",
                "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
            }

        return self._run_script(
            LlmCall(system, body["messages"][0]["content"][0]["text"], request), build_body
        )

    def _handle_google(self, request):
        body = request.json
        system, user = body["systemInstruction"]["parts"][0]["text"], body["contents"][0]["parts"][0]["text"]

        def build_body(text, truncated, input_tokens, output_tokens):
            content = {"role": "model", "parts": [{"text": text}]}
            return {
                "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if truncated else "STOP"}],
                "usageMetadata": {
                    "promptTokenCount": input_tokens,
                    "candidatesTokenCount": output_tokens,
                    "totalTokenCount": input_tokens + output_tokens,
                },
                "modelVersion": "gemini-3.5-flash",
            }

        return self._run_script(LlmCall(system, user, request), build_body)
