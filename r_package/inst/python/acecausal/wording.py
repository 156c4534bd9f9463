"""Options and functions as R writes them, for the messages that name one."""

import json
from typing import Any

from ace_py.wording import Wording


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
