"""Checks request bodies against the types of the vendor's SDK: `validate.py API FILE`, with a body on each line."""

import json
import sys

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

TYPES = {
    "messages": MessageCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "chat": CompletionCreateParamsStreaming,
}

schema = TypeAdapter(TYPES[sys.argv[1]]).json_schema()
# The servers refuse a field that they do not know.
for definition in [schema, *schema["$defs"].values()]:
    if "properties" in definition:
        definition.setdefault("additionalProperties", False)
validator = Draft202012Validator(schema)

with open(sys.argv[2]) as file:
    bodies = [json.loads(line) for line in file]
assert not validator.is_valid(bodies[0] | {"no_such_field": 1}), "the check cannot fail"
for number, body in enumerate(bodies, 1):
    if error := best_match(validator.iter_errors(body)):
        sys.exit(f"request {number}, at {error.json_path}: {error.message[:600]}")
