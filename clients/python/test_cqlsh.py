"""cqlsh, run as a user runs it."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def cqlsh(tmp_path):
    def run(statements, *options, host=os.environ["GYRE_HOST"]):
        program = [Path(sys.executable).with_name("cqlsh"), host, *options, "-e", statements]
        environment = {**os.environ, "HOME": str(tmp_path)}
        done = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    return run


def test_describe_lists_what_there_is(cqlsh):
    words = cqlsh("DESCRIBE CLUSTER; DESCRIBE KEYSPACES; USE shop; DESCRIBE TABLES; DESCRIBE TYPES").split()
    assert {"Murmur3Partitioner", "shop", "system_schema", "orders", "address"} <= set(words)


def test_describe_shows_code(cqlsh):
    shown = cqlsh("USE shop; DESCRIBE FUNCTIONS; DESCRIBE AGGREGATE total; DESCRIBE OBSERVERS")
    assert all(part in shown for part in ["plus(int, int)", "MERGEFUNC plus", "an order needs a number"])


def test_source_recreates_what_describe_shows(cqlsh, tmp_path):
    described = cqlsh("DESCRIBE KEYSPACE shop").replace("shop", "cqlsh_copy")
    assert "INDEX by_status ON cqlsh_copy.orders" in described
    (tmp_path / "schema.cql").write_text(described)
    assert cqlsh("SOURCE 'schema.cql'; DESCRIBE KEYSPACE cqlsh_copy") == described


def test_copy_goes_both_ways(cqlsh, tmp_path):
    rows = [[f"서울, {n}", str(n), "{'a', 'b'}", "{street: 'Main', zip: 7}"] for n in range(500)]
    with open(tmp_path / "in.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    table = "shop.cqlsh_rows (k, n, tags, place)"
    cqlsh("CREATE TABLE shop.cqlsh_rows (k text PRIMARY KEY, n int, tags set<text>, place frozen<address>)")
    assert "500 rows imported" in cqlsh(f"COPY {table} FROM 'in.csv'")
    assert "500 rows exported" in cqlsh(f"COPY {table} TO 'out.csv'")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        assert sorted(csv.reader(file)) == sorted(rows)


def test_pages_and_traces_an_index_query(cqlsh):
    insert = "INSERT INTO shop.orders (customer, number, status) VALUES ('cqlsh-{}', 1, 'cqlsh');"
    cqlsh(f"BEGIN BATCH {' '.join(map(insert.format, range(30)))} APPLY BATCH;")
    select = "SELECT * FROM shop.orders WHERE status = 'cqlsh';"
    assert "(30 rows)" in cqlsh(f"PAGING 7; {select}")
    trace = cqlsh(f"TRACING ON; {select}")
    assert len(set(re.findall(r"by_status.*\| +(127\.[\d.]+) \|", trace))) == 3


def test_logs_in_to_a_secured_ring(cqlsh, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERTFILE", os.environ["GYRE_CA"])
    credentials = tmp_path / "credentials"
    credentials.touch(0o600)
    credentials.write_text(f"[PlainTextAuthProvider]\nusername = app\npassword = {os.environ['GYRE_PASSWORD']}\n")
    statements = "SELECT note FROM vault.notes; LIST ALL OF app"
    output = cqlsh(statements, "--ssl", "--credentials", credentials, host=os.environ["GYRE_SECURED_HOST"])
    assert "hello" in output
    assert "<table vault.notes>" in output
