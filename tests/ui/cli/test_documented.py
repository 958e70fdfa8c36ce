import re
from pathlib import Path

import pytest
from typer.main import get_command

from ui.cli import app

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in (Path(__file__).parents[3] / "docs").glob("*.md"))


def commands(group, prefix="retriage"):
    for name, command in getattr(group, "commands", {}).items():
        yield f"{prefix} {name}"
        yield from commands(command, f"{prefix} {name}")


COMMANDS = list(commands(get_command(app)))


def test_commands_are_found_at_every_depth():
    assert {"retriage screen", "retriage server add-reviewer"} <= set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_documented(command):
    documented = bool(re.search(rf"{command}(?![\w-])", MANUAL))
    assert documented, f"No page in docs/ names `{command}`."
