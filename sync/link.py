"""What a device remembers about its centre. It lives in the station's database, so backups include it."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from device.store import Store
from sync.envelopes import Welcome
from sync.errors import SyncError

NOT_ENROLLED = "This station has not joined a centre. Run `retriage enrol URL CODE`."


class Link(BaseModel):
    model_config = ConfigDict(frozen=True)

    url: str | None
    """None at a site whose results travel only by file."""
    ca: str | None = None
    """A private certificate authority, as PEM. It is then the only one trusted."""
    token: str = Field(repr=False)
    welcome: Welcome = Field(repr=False)
    receipts: tuple[str, ...] = ()
    cursor: str | None = None
    online: bool = False
    last_sync: datetime | None = None
    problem: str | None = None
    stuck: bool = False
    """The problem will not pass when the network returns, so someone must be told."""

    @property
    def site(self) -> str:
        return self.welcome.site

    @classmethod
    def load(cls, store: Store) -> "Link | None":
        saved = store.state.get("link")
        return cls.model_validate(saved) if saved else None

    @classmethod
    def require(cls, store: Store) -> "Link":
        if link := cls.load(store):
            return link
        raise SyncError(NOT_ENROLLED)

    def save(self, store: Store) -> None:
        store.state.set("link", self.model_dump(mode="json"))

    @classmethod
    def change(cls, store: Store, **values: object) -> None:
        with store.transaction():
            cls.require(store).model_copy(update=values).save(store)
