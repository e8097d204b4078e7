"""Unmodified happybase, against the three nodes of the ring."""

import functools
import itertools
import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import happybase
import pytest
from cassandra import ConsistencyLevel
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from Hbase_thrift import AlreadyExists, IllegalArgument, Mutation, TAppend, TIncrement
from Hbase_thrift import IOError as HbaseError
from thriftpy2.transport import TSSLSocket, TTransportException

NET = os.environ["GYRE_HOST"].rsplit(".", 1)[0]
HOSTS = [f"{NET}.{n}" for n in (1, 2, 3)]
NAMES = (f"t-{n}" for n in itertools.count())


def long(number):
    return struct.pack(">q", number)


def keys(table, **options):
    return [key for key, _ in table.scan(**options)]


@pytest.fixture
def connection():
    connection = happybase.Connection(HOSTS[0])
    yield connection
    connection.close()


@pytest.fixture
def table(connection):
    name = next(NAMES)
    connection.create_table(name, {"f": {}, "g": {"max_versions": 1}})
    yield connection.table(name)
    connection.delete_table(name, disable=True)


@pytest.fixture(scope="module")
def cql():
    profile = ExecutionProfile(consistency_level=ConsistencyLevel.LOCAL_QUORUM)
    with Cluster(HOSTS, execution_profiles={EXEC_PROFILE_DEFAULT: profile}) as cluster:
        yield cluster.connect()


@pytest.mark.parametrize("protocol", ["binary", "compact"])
@pytest.mark.parametrize("transport", ["buffered", "framed"])
def test_each_transport_and_protocol(table, transport, protocol):
    other = happybase.Connection(HOSTS[1], transport=transport, protocol=protocol).table(table.name)
    row = {b"f:": b"", b"f:a:b\0": bytes(range(256)) * 4000, b"g:x": b"1"}
    other.put(b"\0r\xff", row)
    assert table.row(b"\0r\xff") == row
    assert list(other.scan(sorted_columns=True, reverse=True)) == [(b"\0r\xff", row)]
    assert other.families()[b"g"]["max_versions"] == 1
    with pytest.raises(HbaseError, match="no family 'h'"):
        other.row(b"r", [b"h"])


def test_life_of_a_table(connection):
    connection.create_table("life", {"f": {"time_to_live": 60, "compression": "gz", "in_memory": True}})
    table = connection.table("life")
    assert b"life" in connection.tables()
    family = table.families()[b"f"]
    assert [family[key] for key in ("max_versions", "time_to_live", "compression", "in_memory")] == [3, 60, b"GZ", True]
    assert [(region["start_key"], region["end_key"]) for region in table.regions()] == [(b"", b"")]
    with pytest.raises(AlreadyExists):
        connection.create_table("life", {"f": {}})
    with pytest.raises(IllegalArgument, match="not valid"):
        connection.create_table('a"; DROP', {"f": {}})
    with pytest.raises(IllegalArgument, match="needs a name"):
        connection.create_table("", {"f": {}})
    with pytest.raises(IllegalArgument, match="one of NONE"):
        connection.create_table("other", {"f": {"compression": "gzip"}})
    table.put(b"old", {b"f:a": b"1"}, timestamp=int(time.time() - 100) * 1000)
    connection.table("default:life").put(b"new", {b"f:a": b"1"})
    for major in (False, True):
        connection.compact_table("life", major=major)
        assert keys(table) == [b"new"]
    with pytest.raises(HbaseError, match="TableNotDisabled"):
        connection.delete_table("life")
    connection.disable_table("life")
    assert not connection.is_table_enabled("life")
    with pytest.raises(HbaseError, match="disabled"):
        table.row(b"new")
    connection.enable_table("life")
    assert keys(table) == [b"new"]
    connection.delete_table("life", disable=True)
    with pytest.raises(HbaseError, match="TableNotFound"):
        table.row(b"new")


def test_versions_and_timestamps(table):
    for timestamp in (2, 4, 1, 3):
        table.put(b"r", {b"f:a": b"z%d" % timestamp}, timestamp=timestamp)
    table.put(b"r", {b"f:a": b"later"}, timestamp=4)
    assert table.cells(b"r", b"f:a", include_timestamp=True) == [(b"later", 4), (b"z3", 3), (b"z2", 2)]
    assert table.cells(b"r", b"f:a", versions=1, timestamp=4) == [b"z3"]
    assert table.row(b"r", timestamp=3) == {b"f:a": b"z2"}
    assert table.rows([b"x", b"r", b"r"], timestamp=4) == [(b"r", {b"f:a": b"z3"})] * 2
    assert keys(table, timestamp=2) == []
    table.delete(b"r", timestamp=3)
    table.put(b"r", {b"f:a": b"after"}, timestamp=1)
    assert table.cells(b"r", b"f:a") == [b"later", b"after"]


def test_the_delete_all_family(table, connection):
    client, name = connection.client, table.name
    table.put(b"r", {b"f:": b"0", b"f:a": b"1", b"f:b": b"2", b"g:a": b"3"}, timestamp=5)
    table.put(b"r", {b"g:future": b"4"}, timestamp=2**62)
    client.deleteAllTs(name, b"r", b"f:a", 4, {})
    client.deleteAllRowTs(name, b"r", 4, {})
    client.deleteAll(name, b"r", b"f:", {})
    assert sorted(table.row(b"r", [b"f"])) == [b"f:a", b"f:b"]
    client.deleteAllTs(name, b"r", b"f", 5, {})
    assert sorted(table.row(b"r")) == [b"g:a", b"g:future"]
    client.deleteAllRow(name, b"r", {})
    assert sorted(table.row(b"r")) == [b"g:future"]


def test_a_put_after_a_delete_survives(table):
    table.put(b"r", {b"f:old": b"1"})
    with table.batch() as batch:
        batch.put(b"r", {b"f:undone": b"1"})
        batch.delete(b"r")
        batch.put(b"r", {b"f:new": b"2"})
    assert table.row(b"r") == {b"f:new": b"2"}
    table.delete(b"s", timestamp=77)
    table.put(b"s", {b"f:a": b"3"}, timestamp=77)
    assert table.row(b"s") == {b"f:a": b"3"}


def test_a_batch_with_a_bad_edit_changes_nothing(table):
    for row, column in ((b"", b"f:a"), (b"s", b"f")):
        batch = table.batch()
        batch.put(b"r", {b"f:a": b"1"})
        batch.put(row, {column: b"1"})
        with pytest.raises(IllegalArgument):
            batch.send()
    assert keys(table) == []


def test_scans_are_in_key_order(table):
    rows = [b"%03d" % number for number in range(200)]
    with table.batch() as batch:
        for row in rows:
            batch.put(row, {b"f:a": row})
    assert keys(table, batch_size=7) == rows
    assert keys(table, batch_size=7, reverse=True) == rows[::-1]
    assert keys(table, row_start=b"010", row_stop=b"013") == rows[10:13]
    assert keys(table, row_start=b"013", row_stop=b"010", reverse=True) == rows[13:10:-1]
    assert keys(table, row_start=b"010", row_stop=b"010") == [b"010"]
    assert keys(table, row_prefix=b"19", limit=4) == rows[190:194]
    assert keys(table, filter="FuzzyRowFilter('??7', '110') AND PageFilter(3)", reverse=True) == rows[197:170:-10]
    assert keys(table, filter="PageFilter(3) AND PrefixFilter('19')") == rows[190:193]
    old = happybase.Connection(HOSTS[2], compat="0.90").table(table.name)
    assert keys(old, row_start=b"198") == keys(old, row_start=b"198", row_stop=b"2", timestamp=2**62) == rows[198:]


def test_caching_and_batch_give_the_call_counts_of_hbase(table, connection, monkeypatch):
    for row in range(10):
        table.put(b"%d" % row, {b"f:%d" % column: b"" for column in range(20)})
    calls, fetch = [], connection.client.scannerGetList
    monkeypatch.setattr(connection.client, "scannerGetList", lambda *arguments: calls.append(1) or fetch(*arguments))
    for caching, batch, results, fetches in [
        (1, 1, 200, 201),
        (200, 1, 200, 2),
        (2000, 100, 10, 2),
        (2, 100, 10, 6),
        (2, 10, 20, 11),
        (5, 20, 10, 3),
        (10, 10, 20, 3),
    ]:
        calls.clear()
        assert (len(keys(table, batch_size=caching, scan_batching=batch)), len(calls)) == (results, fetches)


def test_a_whole_row_filter_gives_the_same_rows_with_batching(table):
    for row, last in ((b"a", b"yes"), (b"b", b"no")):
        table.put(row, {b"f:1": b"", b"f:2": b"", b"g:z": last})
    wanted = "SingleColumnValueFilter('g', 'z', =, 'binary:yes')"
    assert keys(table, filter=wanted) == [b"a"]
    assert keys(table, filter=wanted, scan_batching=1) == [b"a"] * 3


def test_filters_on_numbers(table):
    for number in (1, 2, 3, 21, 0x27):
        table.put(b"%02d" % number, {b"f:n": long(number)})
    assert keys(table, filter="ValueFilter(>, 'long:0') AND ValueFilter(<, 'long:3')") == [b"01", b"02"]
    assert keys(table, filter=b"ValueFilter(=, 'binary:%s')" % long(0x27).replace(b"'", b"''")) == [b"39"]
    with pytest.raises(HbaseError, match="position 15"):
        keys(table, filter=b"ValueFilter(=, 'binary:%s')" % long(0x27))
    assert list(table.scan(filter="KeyOnlyFilter(true)", limit=1)) == [(b"01", {b"f:n": b"\0\0\0\x08"})]


def test_counters(table, connection):
    def count(host):
        own = happybase.Connection(host).table(table.name)
        return [own.counter_inc(b"r", b"g:n") for _ in range(10)]

    with ThreadPoolExecutor() as pool:
        assert sorted(itertools.chain(*pool.map(count, HOSTS))) == list(range(1, 31))
    table.counter_set(b"r", b"g:n", 5)
    connection.client.increment(TIncrement(table.name, b"r", b"g:n", 2))
    connection.client.incrementRows([TIncrement(table.name, b"r", b"g:n", 10)] * 2)
    assert table.counter_dec(b"r", b"g:n", 30) == table.counter_get(b"r", b"g:n") == -3
    table.put(b"r", {b"f:text": b"1"})
    with pytest.raises(HbaseError, match="8 bytes"):
        table.counter_inc(b"r", b"f:text")
    assert table.row(b"r") == {b"f:text": b"1", b"g:n": long(-3)}
    assert table.counter_get(b"new", b"f") == 0
    assert table.row(b"new") == {b"f:": long(0)}


def test_check_and_put_and_append(table, connection):
    def swap(expected, value):
        return connection.client.checkAndPut(table.name, b"r", b"f:a", expected, Mutation(False, b"f:a", value), {})

    assert [swap(b"x", b"1"), swap(b"", b"1"), swap(b"", b"2"), swap(b"1", b"3")] == [False, True, False, True]
    cells = connection.client.append(TAppend(table.name, b"r", [b"f:a", b"g:b"], [b"4", b"5"]))
    assert [cell.value for cell in cells] == [b"34", b"5"]
    assert table.row(b"r") == {b"f:a": b"34", b"g:b": b"5"}


def test_cql_reads_alters_and_indexes_the_table(table, cql):
    name = f'hbase."{table.name.decode()}"'
    for timestamp, url in enumerate([b"news.example.com/old", b"shop.example.com/1"]):
        table.put(b"moved", {b"f:url": url}, timestamp=timestamp)
    table.put(b"news", {b"f:url": b"news.example.com/1", b"g:body": b"text"}, timestamp=5)
    cql.execute(f"CREATE INDEX by_url ON {name} (value) USING 'sai' WITH OPTIONS = {{'column': 'f:url'}}")
    wanted = "SingleColumnValueFilter('f', 'url', =, 'binaryprefix:news.', true, true)"
    assert list(table.scan(filter=wanted)) == [(b"news", {b"f:url": b"news.example.com/1", b"g:body": b"text"})]

    cql.execute(f"ALTER TABLE {name} WITH families = {{'f': 'max_versions = 1', 'h': ''}}")
    assert sorted(table.families()) == [b"f", b"g", b"h"]
    assert table.cells(b"moved", b"f:url") == [b"shop.example.com/1"]
    cql.execute(f"INSERT INTO {name} (row, family, qualifier, version, value) VALUES (0x61, 'h', 0x62, 7, 0x63)")
    assert table.row(b"a", include_timestamp=True) == {b"h:b": (b"c", 7)}
    cells = [(cell.row, cell.family, cell.version) for cell in cql.execute(f"SELECT * FROM {name}")]
    assert cells == [(b"a", "h", 7), (b"moved", "f", 1), (b"news", "f", 5), (b"news", "g", 5)]


def test_a_certificate_names_the_role_on_a_secured_ring(monkeypatch):
    def connect(**certificate):
        socket = functools.partial(TSSLSocket, cafile=os.environ["GYRE_CA"], **certificate)
        monkeypatch.setattr(happybase.connection, "TSocket", socket)
        return happybase.Connection(os.environ["GYRE_SECURED_HOST"])

    connection = connect(certfile=os.environ["GYRE_CERT"])
    connection.create_table("own", {"f": {}})
    value = b"x" * 3_000_000
    connection.table("own").put(b"row", {b"f:q": value})
    assert connection.table("own").row(b"row") == {b"f:q": value}
    with pytest.raises(HbaseError, match="does not exist"):
        connect(certfile=os.environ["GYRE_CERT"].replace("app.pem", "nobody.pem")).tables()
    with pytest.raises((OSError, TTransportException)):
        connect().tables()
