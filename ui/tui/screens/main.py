"""The screen that a clinic day is spent on: the id box, the open visit and the lists."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.message import Message
from textual.widgets import Input

from device.visit import DOUBTS, Visit
from ui.tui.commands import COMMANDS, FOR_A_VISIT
from ui.tui.desk import FAILURES, TABS, Board, Desk, Health, Tab, View
from ui.tui.screens.visit_actions import VisitActions
from ui.tui.widgets.alerts import Alerts
from ui.tui.widgets.entry import Entry
from ui.tui.widgets.key_bar import KeyBar
from ui.tui.widgets.status_line import StatusLine
from ui.tui.widgets.tab_bar import TabBar
from ui.tui.widgets.text import Text
from ui.tui.widgets.visit_list import VisitList
from ui.tui.widgets.visit_view import VisitView

POLL_SECONDS = 0.25
_PAGE = 10  # rows


class MainScreen(VisitActions):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(one.key, one.action, one.title, priority=True) for one in COMMANDS if len(one.key) > 1),
        ("tab", "turn(1)", "Next list"),
        ("shift+tab", "turn(-1)", "Previous list"),
        ("down", "cursor(1)", "Down"),
        ("up", "cursor(-1)", "Up"),
        ("pagedown", f"cursor({_PAGE})", "Page down"),
        ("pageup", f"cursor(-{_PAGE})", "Page up"),
        ("escape", "back", "Back"),
    ]

    @dataclass
    class Loaded(Message):
        board: Board
        health: Health
        failure: str | None = None
        """Why this may be out of date."""

    def __init__(self, desk: Desk, first: Loaded, hint: str) -> None:
        super().__init__(desk)
        self.board, self.health, self.view = first.board, first.health, first.board.view
        self._hint = hint
        self._stale = asyncio.Event()
        self._entry, self._list, self._visit = Entry(), VisitList(), VisitView(desk.clinic.store.images)

    def compose(self) -> ComposeResult:
        with HorizontalGroup(id="top"):
            yield TabBar()
            yield KeyBar([("?", "Help"), ("^P", "Commands")])
        with HorizontalGroup(id="entry"):
            yield Text(id="prompt")
            yield self._entry
        yield Alerts()
        yield self._visit
        yield self._list
        yield StatusLine()
        yield KeyBar(id="keys")

    def on_mount(self) -> None:
        self._show_prompt()
        self._show_board(moved=True)
        self._show_health(None)
        self._watch_store()

    def on_resize(self) -> None:
        self._show_board(moved=False)

    @property
    def subject(self) -> Visit | None:
        return self.board.shown if self.board.view.tab == "visit" else self._list.highlighted

    @property
    def in_full(self) -> bool:
        return self.board.view.tab == "visit"

    def go_to(self, view: View) -> None:
        if (view.tab == "search") != (self.view.tab == "search"):
            self._entry.value = view.query
        self.view = view
        self._show_prompt()
        self.reload()

    def reload(self) -> None:
        self._stale.set()

    @work(group="store")
    async def _watch_store(self) -> None:
        """The one reader, so that an older answer can never overtake a newer one."""
        while True:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stale.wait(), POLL_SECONDS)
            self._stale.clear()
            self.post_message(await asyncio.to_thread(self._load, self.view))

    def _load(self, view: View) -> Loaded:
        board, health = self.board, self.health
        try:
            board = self.desk.board(view)
            health = self.desk.health()
        except FAILURES as error:
            return self.Loaded(board, health, str(error))
        return self.Loaded(board, health)

    def on_main_screen_loaded(self, loaded: Loaded) -> None:
        before, settings, self.health = self.board, self.health.settings, loaded.health
        if loaded.board is not before or loaded.health.settings != settings:
            self.board = loaded.board
            self._show_board(moved=self.board.view != before.view)
            self._notice_stray(before)
        self._show_health(loaded.failure)

    def _notice_stray(self, before: Board) -> None:
        stray = self.board.stray
        if not stray or self.board.counts.tray <= before.counts.tray or stray.captures[0].doubt == "taken_back":
            return
        if self.board.current is None:
            # The last patient's "no referral" must not stay up while someone else is being imaged.
            self.go_to(replace(self.view, chosen=None))
        elif doubt := stray.captures[0].doubt:
            self.notify(f"A capture went to the tray. {DOUBTS[doubt]}", severity="warning", timeout=10, markup=False)

    def _show_prompt(self) -> None:
        searching = self.view.tab == "search"
        self.query_one("#prompt", Text).show("Search" if searching else "Patient id")
        hint = "any part of an id or a name" if searching else "type or scan it, then Enter, to open a visit"
        self._entry.placeholder = hint

    def _show_board(self, moved: bool) -> None:
        board = self.board
        self.query_one(TabBar).show_tabs(board.view.tab, board.counts)
        self._visit.display, self._list.display = self.in_full, not self.in_full
        if self.in_full:
            self._visit.show(board, self.health)
            if board.shown and board.shown.new_verdict and board.view.chosen and self.is_active:
                self.mark_seen(board.shown)
        else:
            self._list.show(board.view.tab, board.rows, board.today, keep_place=not moved)
        self._show_keys()

    def _show_health(self, failure: str | None) -> None:
        self.query_one(Alerts).show_alerts(self.board, self.health, failure, self._hint)
        self.query_one(StatusLine).show_health(self.health, self.board.today)

    def _show_keys(self) -> None:
        keys = [(one.key_name, one.label) for one in FOR_A_VISIT if one.label and self.check_action(one.action, ())]
        if not self.in_full and self.subject:
            keys = [("Enter", "Show"), *(key for key in keys if key[0] != "F2")]
        self.query_one("#keys", KeyBar).show_keys(keys or [("←→", "Lists"), ("^F", "Search"), ("^Q", "Quit")])

    def on_entry_entered(self, event: Entry.Entered) -> None:
        if self.view.tab != "search" and event.text.strip():
            self._entry.value = self._entry.value.removeprefix(event.text)
            self.open_visit(event.text)
        elif self.board.view == replace(self.view, query=event.text.strip()):  # else the rows are out of date
            self.on_visit_list_clicked()

    def on_visit_list_clicked(self) -> None:
        if not self.in_full and self.subject:
            self.go_to(View(chosen=self.subject.id))

    def on_entry_passed(self, event: Entry.Passed) -> None:
        if event.key == "question_mark":
            self.call_next(self.app.run_action, "help")
        else:
            self.action_turn(1 if event.key == "right" else -1)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.view.tab == "search":
            self.go_to(replace(self.view, query=event.value.strip()))

    def action_tab(self, tab: Tab) -> None:
        self.go_to(View(tab, self.view.chosen))

    def action_turn(self, by: int) -> None:
        self.action_tab(TABS[(TABS.index(self.view.tab) + by) % len(TABS)])

    def action_search(self) -> None:
        self.action_tab("search")

    def action_cursor(self, rows: int) -> None:
        (self._visit if self.in_full else self._list).move(rows)
        self._show_keys()

    def action_back(self) -> None:
        self._entry.value = ""
        self.go_to(View())
