"""The lists, with the number in each that needs someone."""

from textual.content import Content
from textual.style import Style

from device.worklist import Counts
from ui.tui.desk import TABS, Tab
from ui.tui.widgets.text import Text


class TabBar(Text):
    def show_tabs(self, active: Tab, counts: Counts) -> None:
        numbers = {
            "today": counts.today,
            "reviews": counts.waiting + counts.overdue + counts.new_verdicts,
            "referrals": counts.referrals,
            "tray": counts.tray,
        }
        tabs = []
        for tab in TABS:
            name = f"{tab.capitalize()} {numbers.get(tab) or ''}".strip()
            label = Content.styled(f"[{name}]", "bold $text on $primary") if tab == active else Content(f" {name} ")
            tabs.append(label.stylize(Style.from_meta({"@click": f"screen.tab({tab!r})"})))
        self.show(Content("").join(tabs))
