import pytest

from device.outbound.records import RECORD


def strings(schema):
    if isinstance(schema, dict):
        if schema.get("type") == "string":
            yield schema
        yield from strings(list(schema.values()))
    elif isinstance(schema, list):
        for part in schema:
            yield from strings(part)


def test_no_field_takes_free_text_but_the_centres_own_name_for_its_reviewer():
    schema = RECORD.json_schema()
    free = [field["title"] for field in strings(schema) if not field.keys() & {"pattern", "enum", "const", "format"}]
    assert free == ["Reviewer"]
    assert {model["additionalProperties"] for model in schema["$defs"].values()} == {False}


@pytest.mark.parametrize(
    "change", [{"patient": "Jane Doe"}, {"day": "2026-01-01T09:30:00"}, {"age": "47"}, {"name": ""}]
)
def test_identity_does_not_fit(change):
    record = {"kind": "case", "revision": "a" * 32, "case": "b" * 32, "day": "2026-01-01", "state": "cleared"}
    RECORD.validate_python(record)
    with pytest.raises(ValueError, match=next(iter(change))):
        RECORD.validate_python(record | change)
