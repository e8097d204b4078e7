"""The Python driver, with default settings unless a test is about a setting."""

import datetime
import decimal
import os
import ssl
import time
import uuid

import pytest
from cassandra import AlreadyExists, ConsistencyLevel, FunctionFailure, InvalidRequest, Unauthorized, Unavailable
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster, NoHostAvailable
from cassandra.protocol import SyntaxException
from cassandra.query import UNSET_VALUE, BatchStatement, SimpleStatement
from cassandra.util import Date, Duration, Time

CUSTOMERS = [f"python-{n}" for n in range(30)]


def cluster(**settings):
    return Cluster([os.environ["GYRE_HOST"]], **settings)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def session():
    with cluster() as connected:
        session = connected.connect("shop", wait_for_all_pools=True)
        insert = session.prepare("INSERT INTO orders (customer, number, status, tags, ship_to) VALUES (?, 1, ?, ?, ?)")
        batch = BatchStatement()
        for customer in CUSTOMERS:
            batch.add(insert, (customer, "python", {"a", "b"}, ("Main", 7)))
        batch.add("INSERT INTO orders (customer, number, status) VALUES ('python-0', 2, 'other')")
        session.execute(batch)
        yield session


def test_sees_every_node_and_speaks_version_5(session):
    assert [host.is_up for host in session.cluster.metadata.all_hosts()] == [True] * 3
    assert session.cluster.protocol_version == 5


def test_reads_back_the_batch(session):
    newer, older = session.execute("SELECT * FROM orders WHERE customer = 'python-0'")
    assert (newer.number, newer.status, newer.tags) == (2, "other", None)
    assert (older.tags, older.ship_to.street, older.ship_to.zip) == ({"a", "b"}, "Main", 7)


def test_pages(session):
    rows = session.execute(SimpleStatement("SELECT customer FROM orders WHERE status = 'python'", fetch_size=7))
    assert len(rows.current_rows) == 7
    assert sorted(row.customer for row in rows) == sorted(CUSTOMERS)


def test_a_keyed_index_query_goes_straight_to_its_replica(session):
    select = session.prepare("SELECT number FROM orders WHERE customer = ? AND status = 'python'")
    for customer in CUSTOMERS:
        rows = session.execute(select, [customer], trace=True)
        [replica] = session.cluster.metadata.get_replicas("shop", customer.encode())
        trace = rows.get_query_trace()
        assert list(rows) == [(1,)]
        assert {trace.coordinator} | {event.source for event in trace.events} == {replica.address}


def test_an_unkeyed_index_query_is_traced_on_every_node(session):
    trace = session.execute("SELECT * FROM orders WHERE status = 'python'", trace=True).get_query_trace()
    assert trace.parameters["nodes_touched"] == "3"
    assert len({event.source for event in trace.events if "by_status" in event.description}) == 3


def test_reads_the_schema(session):
    keyspace = session.cluster.metadata.keyspaces["shop"]
    orders = keyspace.tables["orders"]
    assert [(column.name, column.is_reversed) for column in orders.primary_key] == [
        ("customer", False),
        ("number", True),
    ]
    assert orders.columns["ship_to"].cql_type == "frozen<address>"
    assert orders.indexes["by_status"].index_options["target"] == "status"
    assert keyspace.user_types["address"].field_names == ["street", "zip"]
    assert "CREATE TABLE shop.orders" in session.cluster.metadata.export_schema_as_string()


def test_reads_functions_and_hears_of_new_ones(session):
    assert session.cluster.metadata.keyspaces["shop"].aggregates["total(int)"].initial_condition == "0"
    assert session.execute("SELECT total(number) FROM orders WHERE customer = 'python-0'").one() == (3,)
    with cluster(schema_event_refresh_window=0) as listener:
        listener.connect()
        session.execute(
            "CREATE FUNCTION street(a address, l list<int>) CALLED ON NULL INPUT RETURNS text "
            "LANGUAGE lua AS 'return a.street'"
        )
        eventually(lambda: "street(address,list<int>)" in listener.metadata.keyspaces["shop"].functions)
        with pytest.raises(FunctionFailure) as failure:
            session.execute("SELECT street(ship_to, []) FROM orders WHERE customer = 'python-0'")
        assert (failure.value.keyspace, failure.value.function) == ("shop", "street")
        session.execute("DROP FUNCTION street")
        eventually(lambda: "street(address,list<int>)" not in listener.metadata.keyspaces["shop"].functions)


def test_hears_of_another_clients_schema_change(session):
    with cluster(schema_event_refresh_window=0) as listener:
        listener.connect()
        created = session.execute("CREATE TABLE python_announced (k int PRIMARY KEY)")
        assert created.response_future.is_schema_agreed
        eventually(lambda: "python_announced" in listener.metadata.keyspaces["shop"].tables)


def test_errors_arrive_as_their_own_kinds(session):
    with pytest.raises(SyntaxException, match="line 1, column 10"):
        session.execute("SELECT * FORM orders")
    with pytest.raises(InvalidRequest, match="data filtering"):
        session.execute("SELECT * FROM orders WHERE tags CONTAINS 'a'")
    with pytest.raises(AlreadyExists) as exists:
        session.execute("CREATE TABLE orders (k int PRIMARY KEY)")
    assert (exists.value.keyspace, exists.value.table) == ("shop", "orders")
    with pytest.raises((Unavailable, NoHostAvailable), match="'required_replicas': 2, 'alive_replicas': 1"):
        session.execute(
            SimpleStatement("SELECT * FROM orders WHERE customer = 'x'", consistency_level=ConsistencyLevel.TWO)
        )


def test_gets_warnings(session):
    [warning] = session.execute("CREATE INDEX IF NOT EXISTS by_status ON orders (tags)").response_future.warnings
    assert "tags" in warning


def test_unset_leaves_a_column_and_null_deletes_it(session):
    update = session.prepare("UPDATE orders SET status = ?, tags = ? WHERE customer = 'python-unset' AND number = 1")
    session.execute(update, ("kept", {"a"}))
    session.execute(update, (UNSET_VALUE, None))
    assert session.execute("SELECT status, tags FROM orders WHERE customer = 'python-unset'").one() == ("kept", None)


VALUES = {
    "ascii": "abc",
    "bigint": -(2**63),
    # It spans several segments, and compresses only in part.
    "blob": os.urandom(200_000) + bytes(200_000),
    "boolean": True,
    "date": Date("1969-07-20"),
    "decimal": decimal.Decimal("-1.50"),
    "double": 0.1,
    "duration": Duration(1, 2, 3),
    "float": 0.5,
    "inet": "::1",
    "smallint": -2,
    "text": "서울",
    "time": Time("01:02:03.000000004"),
    "timestamp": datetime.datetime(2020, 1, 2, 3, 4, 5),
    "timeuuid": uuid.uuid1(),
    "tinyint": -1,
    "uuid": uuid.uuid4(),
    "varint": 10**30,
    "list<int>": [2, 1, 2],
    "map<text, frozen<list<int>>>": {"a": [1]},
    "tuple<int, text>": (1, None),
    "vector<float, 2>": [0.5, 2.0],
    "vector<text, 2>": ["a", "bc"],
}


@pytest.mark.parametrize(
    ("version", "compression"), [(3, False), (4, False), (4, "lz4"), (4, "snappy"), (5, False), (5, "lz4")]
)
def test_every_type_comes_back_in_every_format(session, version, compression):
    names = [f"c{position}" for position in range(len(VALUES))]
    columns = ", ".join(f"{name} {cql_type}" for name, cql_type in zip(names, VALUES, strict=True))
    session.execute(f"CREATE TABLE IF NOT EXISTS python_types (k text PRIMARY KEY, {columns})")
    with cluster(protocol_version=version, compression=compression) as connected:
        other, key = connected.connect("shop"), f"{version} {compression}"
        insert = other.prepare(f"INSERT INTO python_types (k, {', '.join(names)}) VALUES (?{', ?' * len(names)})")
        other.execute(insert, [key, *VALUES.values()])
        row = other.execute(f"SELECT {', '.join(names)} FROM python_types WHERE k = %s", [key]).one()
    assert list(row) == list(VALUES.values())


@pytest.mark.parametrize("version", [4, 5])
def test_a_prepared_statement_follows_a_change_of_its_columns(session, version):
    table = f"python_altered_{version}"
    session.execute(f"CREATE TABLE {table} (k int PRIMARY KEY, z int)")
    with cluster(protocol_version=version) as connected:
        other = connected.connect("shop")
        select = other.prepare(f"SELECT * FROM {table} WHERE k = 1")
        session.execute(f"ALTER TABLE {table} ADD a text")
        session.execute(f"INSERT INTO {table} (k, a, z) VALUES (1, 'new', 2)")
        # Now the nodes know the statement again, and have no reason to ask for it.
        session.prepare(select.query_string)
        for _ in range(6):
            assert other.execute(select).one()._asdict() == {"k": 1, "a": "new", "z": 2}


@pytest.mark.parametrize("version", [3, 4, 5])
def test_logs_in_to_a_secured_ring(version):
    def secured(password):
        tls = ssl.create_default_context(cafile=os.environ["GYRE_CA"])
        tls.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
        login = PlainTextAuthProvider("app", password)
        return Cluster(
            [os.environ["GYRE_SECURED_HOST"]], ssl_context=tls, auth_provider=login, protocol_version=version
        )

    with secured(os.environ["GYRE_PASSWORD"]) as connected:
        session = connected.connect("vault", wait_for_all_pools=True)
        assert [host.is_up for host in connected.metadata.all_hosts()] == [True] * 2
        rows = session.execute("SELECT note FROM notes", trace=True)
        assert rows.one().note == "hello"
        assert rows.get_query_trace().events
        large = "x" * 3_000_000
        assert session.execute(f"SELECT (text) '{large}' AS echo FROM notes").one().echo == large
        with pytest.raises(Unauthorized):
            session.execute("TRUNCATE notes")
    with pytest.raises(NoHostAvailable, match="AuthenticationFailed"):
        secured("wrong").connect()
