"""Help on `?`."""

from textual.content import Content

from device.urgency import ACTIONS, DISCLAIMER
from ui.tui.commands import COMMANDS
from ui.tui.screens.reader import Reader

_VISIT = (
    "1. Type or scan the patient's id, and press Enter.",
    "2. Ask about the symptoms and consent, tick them, and press Enter.",
    "3. Image both eyes. If asked, press F5 for right or F6 for left.",
    "4. Do what the banner says. Then scan the next id, or press F12.",
)
_MOVING = {
    "← → Tab": "Go to another list",
    "↑ ↓": "Move in a list, or scroll",
    "Enter": "Show the visit under the cursor",
    "Esc": "Go back to the open visit",
    "Ctrl+P": "All commands: settings, export, backup, erase",
}


class Help(Reader):
    def __init__(self) -> None:
        keys = [*((command.key_name, command.title) for command in COMMANDS if command.key), *_MOVING.items()]
        banners = {
            **{level.upper(): action for level, action in ACTIONS.items() if level != "observation"},
            "NO REFERRAL": ACTIONS["observation"],
            "NOT CLEARED": "Something is missing or doubtful. Never say all is well",
        }
        lines: list[str | Content] = [_title("A visit"), *_VISIT]
        lines += ["", _title("Keys"), *(_row(key, does, 9) for key, does in keys)]
        lines += ["", _title("The banner"), *(_row(word, means, 15) for word, means in banners.items())]
        lines += ["", "A flag means that the model may be wrong about this eye, and says why.", DISCLAIMER]
        super().__init__("Help", lines)


def _title(text: str) -> Content:
    return Content.styled(text, "bold underline")


def _row(name: str, text: str, width: int) -> Content:
    return Content.assemble((name.ljust(width), "bold $text-accent"), text)
