"""Tokens: lazy views over a message's dicts and lists, with the members of Newtonsoft's JToken family."""

from pointsmith.scripting.tokens.arrays import JArray
from pointsmith.scripting.tokens.base import JToken, JTokenType, MissingKey, token_for
from pointsmith.scripting.tokens.containers import JContainer
from pointsmith.scripting.tokens.objects import JObject, JProperty
from pointsmith.scripting.tokens.scalars import JValue

__all__ = ["JArray", "JContainer", "JObject", "JProperty", "JToken", "JTokenType", "JValue", "MissingKey", "token_for"]
