"""The examples of the docs that need Python's clients, run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
GYRE = Path(os.environ["GYRE"])
HOST = os.environ["GYRE_HOST"]


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found


def cql(host, statements):
    return subprocess.run([GYRE, "cql", "--host", host, "-e", statements], check=True, capture_output=True).stdout


@pytest.fixture
def second_ring(tmp_path):
    host = re.sub(r"\d+$", "6", HOST)
    (tmp_path / "cluster.toml").write_text(f'[[node]]\nname = "n1"\naddress = "{host}"\n')
    with subprocess.Popen([GYRE, "node", "n1"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as node:
        try:
            assert "is ready" in node.stdout.readline()
            yield host
        finally:
            node.terminate()


def test_the_first_steps_with_happybase(capsys):
    exec(blocks("hbase.md", "python")[0].replace("127.0.0.1", HOST), {})
    assert "news.example.com/1" in capsys.readouterr().out


def test_moving_a_keyspace(second_ring, tmp_path):
    """The old ring is Gyre too, so that the test needs no Cassandra."""
    cql(
        HOST,
        """CREATE KEYSPACE moved WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
        CREATE TABLE moved.orders (id int PRIMARY KEY, note text, tags set<text>);
        CREATE INDEX ON moved.orders (tags) USING 'sai';
        INSERT INTO moved.orders (id, note, tags) VALUES (1, 'a "b", c', {'gift'});""",
    )
    _, *steps = blocks("migrating.md", "sh")
    script = f"old={HOST} new={second_ring} keyspace=moved\n" + "".join(steps).replace("shop.", "moved.")
    path = os.pathsep.join([str(GYRE.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "HOME": str(tmp_path)}
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, check=True, timeout=120)
    assert b'a "b", c' in cql(second_ring, "SELECT note FROM moved.orders WHERE tags CONTAINS 'gift'")
