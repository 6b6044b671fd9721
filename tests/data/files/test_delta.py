import json
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from honest_tuning.data.files import Limits, read_table
from honest_tuning.errors import InputError


def make_metadata(types, partition_columns=(), physical_names=None, mode="name"):
    fields = [{"name": name, "type": delta_type} for name, delta_type in types.items()]
    for field, physical_name in zip(fields, physical_names or (), strict=False):
        field["metadata"] = {"delta.columnMapping.physicalName": physical_name}
    metadata = {
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": list(partition_columns),
        "configuration": {"delta.columnMapping.mode": mode} if physical_names else {},
    }
    return {"metaData": metadata}


def add_file(directory, path, columns, partition_values=None):
    (directory / path).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), directory / path)
    return {"add": {"path": path.replace(" ", "%20"), "partitionValues": partition_values or {}}}


def write_log(directory, *commits):
    (directory / "_delta_log").mkdir()
    for version, actions in enumerate(commits):
        lines = "\n".join(map(json.dumps, actions))
        (directory / "_delta_log" / f"{version:020}.json").write_text(lines)
    return directory


def test_only_live_files_are_read(tmp_path):
    old = add_file(tmp_path, "old.parquet", {"x": [1]})
    new = add_file(tmp_path, "part new.parquet", {"x": [2, 3]})
    write_log(tmp_path, [make_metadata({"x": "long"}), old], [new, {"remove": old["add"]}])
    assert read_table(tmp_path).frame.to_dict("list") == {"x": [2, 3]}


@pytest.mark.parametrize("prefix", ["", "Xy/", "key=stale/"])
@pytest.mark.parametrize(
    ("delta_type", "serialized", "expected"),
    [
        ("string", "007", "007"),
        ("integer", "-7", -7),
        ("long", str(2**62 + 1), 2**62 + 1),
        ("double", "1.0E-4", 0.0001),
        ("decimal(5,2)", "1.10", 1.1),
        ("boolean", "false", False),
        ("date", "2024-02-29", date(2024, 2, 29)),
        ("timestamp", "2024-02-29 10:30:00", pd.Timestamp("2024-02-29 10:30")),
        ("timestamp", "2024-02-29T10:30:00.250000Z", pd.Timestamp("2024-02-29 10:30:00.25")),
    ],
)
def test_partition_values_come_from_the_log(prefix, delta_type, serialized, expected, tmp_path):
    actions = [
        add_file(tmp_path, f"{prefix}{index}.parquet", {"x": [index]}, {"key": value})
        for index, value in enumerate([serialized, None, ""])
    ]
    write_log(tmp_path, [make_metadata({"key": delta_type, "x": "long"}, ["key"]), *actions])
    frame = read_table(tmp_path).frame
    assert list(frame) == ["key", "x"]
    assert frame["key"].iloc[0] == expected
    assert frame["key"].isna().tolist() == [False, True, True]


def test_column_mapping_follows_renamed_dropped_and_added_columns(tmp_path):
    before = make_metadata({"a": "long", "b": "long", "c": "string"}, ["c"], ["p1", "p2", "p3"])
    after = make_metadata({"x": "long", "y": "string", "b": "long"}, ["y"], ["p1", "p3", "p4"])
    first = add_file(tmp_path, "aa/0.parquet", {"p1": [1], "p2": [9]}, {"p3": "no"})
    second = add_file(tmp_path, "bb/0.parquet", {"p1": [2], "p4": [5]}, {"p3": "yes"})
    frame = read_table(write_log(tmp_path, [before, first], [after, second])).frame
    assert frame.fillna(-1).to_dict("list") == {"x": [1, 2], "y": ["no", "yes"], "b": [-1, 5]}


@pytest.mark.parametrize(
    "override",
    [
        {"deletionVector": {"size": 1}},
        {"path": "../other.parquet"},
        {"path": "file:/other.parquet"},
        {"partitionValues": {"key": "seven"}},
        {"partitionValues": None},
    ],
)
def test_unsupported_add_action_raises_input_error(override, tmp_path):
    action = add_file(tmp_path, "0.parquet", {"x": [1]}, {"key": "7"})
    metadata = make_metadata({"x": "long", "key": "long"}, ["key"])
    with pytest.raises(InputError, match="is a Delta table"):
        read_table(write_log(tmp_path, [metadata, {"add": action["add"] | override}]))


def test_column_mapping_by_id_raises_input_error(tmp_path):
    metadata = make_metadata({"x": "long"}, physical_names=["p1"], mode="id")
    with pytest.raises(InputError, match="is a Delta table"):
        read_table(write_log(tmp_path, [metadata, add_file(tmp_path, "0.parquet", {"p1": [1]})]))


def test_error_names_a_missing_data_file(tmp_path):
    write_log(tmp_path, [make_metadata({"x": "long"}), {"add": {"path": "deleted.parquet"}}])
    with pytest.raises(InputError, match=r"deleted\.parquet” cannot be opened"):
        read_table(tmp_path)


def test_partition_columns_count_towards_the_cell_limit(tmp_path):
    action = add_file(tmp_path, "0.parquet", {"x": [1, 2, 3]}, {"key": "7"})
    write_log(tmp_path, [make_metadata({"x": "long", "key": "long"}, ["key"]), action])
    with pytest.raises(InputError, match="about 6 cells"):
        read_table(tmp_path, limits=Limits(cells=5))
