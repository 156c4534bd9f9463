"""Messages in R's words. Python's own name the command line's flags and Python's arguments."""

import json
import re
from typing import Any

from ace_py.wording import Wording

_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s,;()]+(?:,[^\s,;()]+)*)"""
_RULES = (
    # "--id 'subject', or id='subject'" keeps its second half.
    (rf"(?<![^\s(`])--[a-z][a-z-]*(?: {_VALUE})?,? or (?=\w+=)", ""),
    (r"(?<![^\s(`])--encoding ([\w-]+)", r'encoding = "\1"'),
    (r"(?<![^\s(`])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_") + "="),
    (r"\b(\w+)=\[\]", r"\1=character()"),
    (r"\b(\w+)=\[([^]]*)\]", r"\1=c(\2)"),
    (r"\b(\w+)=\(([^)]*)\)", r"\1=c(\2)"),
    (r"\b(\w+)=\{([^}]*)\}", lambda pairs: f"{pairs[1]}=c({pairs[2].replace(': ', ' = ')})"),
    (r"=(True|False|None)\b", lambda word: "=" + {"None": "NULL"}.get(word[1], word[1].upper())),
    (r"`ace ([a-z-]+)`", lambda command: f"ace_{command[1].replace('-', '_')}()"),
    (r"\b(?:Study|ace)\.(open|load|dump|read_table|table_problem)\b", r"ace_\1"),
    (r"\bace\.Problem\b", "ace_problem()"),
    (r"(?<![\w.])(?:study\.)?(estimates|ask|interim|pending|add_history|reinstate|exclude|amend)\(", r"ace_\1("),
)


class InR(Wording):
    def option(self, name: str, value: Any) -> str:
        return f"`{name}`" if value is None else f"{name} = {self.literal(value)}"

    def function(self, name: str) -> str:
        return "ace_" + name.rpartition(".")[2].lower()

    def literal(self, value: Any) -> str:
        match value:
            case bool():
                return str(value).upper()
            case str():
                return json.dumps(value, ensure_ascii=False)
            case dict():
                return f"list({', '.join(f'`{key}` = {self.literal(item)}' for key, item in value.items())})"
            case []:
                return "character()"
            case [only]:
                return self.literal(only)
            case list():
                return f"c({', '.join(map(self.literal, value))})"
        return super().literal(value)


def in_r(message: str) -> str:
    for pattern, replacement in _RULES:
        message = re.sub(pattern, replacement, message)
    return message
