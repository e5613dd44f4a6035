"""The evidence file, damaged in any way."""

import json

from conftest import Notes
from hypothesis import given
from hypothesis import strategies as st
from records import record

from torchrepro.evidence.storage import Evidence, parse_line


@given(st.lists(st.text(), min_size=1, max_size=4), st.integers(0, 2000), st.binary(max_size=20))
def test_damage_costs_only_the_damaged_records(tmp_path_factory, outputs, cut, junk):
    path = tmp_path_factory.mktemp("evidence") / "x.evidence.jsonl"
    records = [record(str(number), output=output) for number, output in enumerate(outputs)]
    Evidence(path, Notes()).add(records)
    kept = path.read_bytes()[:cut]
    path.write_bytes(kept + junk)  # as a kill during the write would leave it, or worse

    evidence = Evidence(path, Notes())
    evidence.add([record("later")])
    evidence.compact()

    after = Evidence(path, Notes()).records()
    assert all(each in after for each in [*records[: kept.count(b"\n")], record("later")])


def test_unreadable_lines_are_reported_and_survive_compaction(tmp_path):
    path, notes = tmp_path / "x.evidence.jsonl", Notes()
    path.write_bytes(b'{"format": 99}\n')
    evidence = Evidence(path, notes)
    evidence.add([record(day=2, output="new"), record(day=1, output="old")])
    evidence.compact()
    assert "1 line that cannot be read" in notes.said[0]
    first, second = path.read_bytes().splitlines()
    assert (first, parse_line(second).observation.output) == (b'{"format": 99}', "new")


def test_a_date_with_no_time_zone_is_unreadable_and_no_crash():
    assert parse_line(record().model_dump_json().replace(":00Z", ":00").encode()) is None


def test_unknown_fields_survive_a_rewrite_and_keep_records_apart(tmp_path):
    path, lines = tmp_path / "x.evidence.jsonl", []
    for value in (1, 2):
        line = json.loads(record().model_dump_json(exclude_defaults=True)) | {"format": 2}
        for part in (line, line["setup"]["gpu"], line["observation"]):
            part["later"] = {"value": value}
        lines.append(line)
    path.write_text("\n".join(map(json.dumps, lines)))
    Evidence(path, Notes()).compact()
    assert [json.loads(line) for line in path.read_text().splitlines()] == lines
