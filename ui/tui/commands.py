"""Every command once, for the keys, the key bar, the palette and the help.

No letter, digit or Enter changes a result: a barcode scanner types them, into whatever is on the screen.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    action: str
    title: str
    key: str = ""
    label: str = ""
    """Its word in the key bar."""

    @property
    def key_name(self) -> str:
        return self.key.title()


FOR_A_VISIT = (
    Command("details", "Patient's details, symptoms and consent; correct the id", "f2", "Details"),
    Command("pictures", "Look at the pictures", "f3", "Pictures"),
    Command("letter", "Make the referral letter and the patient's slip", "f4", "Letter"),
    Command("right_eye", "Confirm the new capture: this patient's right eye", "f5"),
    Command("left_eye", "Confirm the new capture: this patient's left eye", "f6"),
    Command("move", "Move a capture to another patient, or correct its eye", "f7", "Move"),
    Command("urgency", "Raise or lower the urgency", "f8", "Urgency"),
    Command("still_here", "Confirm the open visit after a restart", "f9"),
    Command("outcome", "Record the referral's outcome: told, attended or lost", "f9", "Outcome"),
    Command("finish", "Finish the visit", "f12", "Finish"),
    Command("revisit", "Open a visit for this patient again", "ctrl+o"),
    Command("history", "Show who changed what in this visit"),
    Command("erase", "Erase this patient, here and at the centre"),
)
FOR_THE_STATION = (
    Command("search", "Search all visits by id or name", "ctrl+f"),
    Command("app.fire", "Take a picture, through a serial bridge board", "ctrl+t"),
    Command("app.operator", "Say who is working"),
    Command("app.export", "Export visits to a spreadsheet (CSV)"),
    Command("app.sync", "Sync with the centre now"),
    Command("app.backup", "Back up the station"),
    Command("app.station", "Show the station's state in full"),
    Command("app.site", "Settings: clinic, hospital and emergency phone"),
    Command("app.table", "Settings: read and sign off the referral table"),
    Command("app.camera", "Settings: choose and test the camera"),
    Command("app.enrol", "Settings: enrol with a centre"),
    Command("app.storage", "Settings: how long images are kept"),
    Command("app.help", "Help", "?"),
    Command("app.quit", "Quit", "ctrl+q"),
)
COMMANDS = (*FOR_A_VISIT, *FOR_THE_STATION)
