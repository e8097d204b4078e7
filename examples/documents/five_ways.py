"""Documents of ten sites lie under hashed keys, and only their urls tell the site. Finds one site's in five ways.

The ring must have no logins and the default ports. The table `hbase.documents` and the keyspace `kinds` are replaced.
"""

import argparse
import hashlib
import re
import time
import urllib.request
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import happybase
from cassandra.cluster import Cluster, Session

SITES = [f"{name}.example.com" for name in "news blog shop wiki mail maps docs jobs chat code".split()]
WANTED = SITES[0]
FILTER = f"SingleColumnValueFilter('contents', 'url', =, 'binaryprefix:{WANTED}/', true, true)"
WORKERS = 4
HTTP_PORT = 9180
PATIENCE_SECONDS = 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--documents", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with Cluster([arguments.host]) as cluster, ProcessPoolExecutor(WORKERS, get_context("spawn")) as workers:
        compare(cluster.connect(), workers, arguments.documents)


def compare(session: Session, workers: ProcessPoolExecutor, documents: int) -> None:
    session.default_timeout = PATIENCE_SECONDS
    nodes = sorted(host.address for host in session.cluster.metadata.all_hosts())
    hosts = [nodes[worker % len(nodes)] for worker in range(WORKERS)]
    for statement in Path(__file__).with_name("schema.cql").read_text().split(";\n")[:-1]:
        session.execute(statement)

    started = time.monotonic()
    list(workers.map(load, hosts, [range(first, documents, WORKERS) for first in range(WORKERS)]))
    session.execute("ADMIN COMPACT")
    print(f"Loaded {documents:,} documents through the observer in {time.monotonic() - started:.1f} s\n")
    expected = sorted(key_of(number) for number in range(documents) if site_of(number) == WANTED)

    def measure(way: str, find: Callable[[], Iterable[bytes]]) -> None:
        before, started = rows_examined(nodes), time.monotonic()
        keys = list(find())
        seconds = time.monotonic() - started
        rows = [after - earlier for after, earlier in zip(rows_examined(nodes), before, strict=True)]
        print(f"{way:<32}{len(keys):>10,}{seconds:>10.2f}{sum(rows):>12,}{sum(map(bool, rows)):>7}")
        if sorted(keys) != expected:
            raise SystemExit(f"{way} disagrees: {len(expected):,} documents are from {WANTED}")

    def scan_in_parallel() -> Iterable[bytes]:
        bounds = [None, *(b"%x" % (16 * part // WORKERS) for part in range(1, WORKERS)), None]
        return [key for part in workers.map(scan, hosts, bounds, bounds[1:]) for key in part]

    def read_filed() -> Iterable[bytes]:
        return [row.key for row in session.execute("SELECT key FROM kinds.filed WHERE site = %s", [WANTED])]

    def collect() -> Iterable[bytes]:
        urls = "hbase.documents WHERE family = 'contents' AND qualifier = textAsBlob('url') ALLOW FILTERING"
        keys: list[bytes] = session.execute(f"SELECT kinds.keys_of_site(row, value, %s) FROM {urls}", [WANTED]).one()[0]
        session.execute(session.prepare("INSERT INTO kinds.collected (site, keys) VALUES (?, ?)"), [WANTED, keys])
        return keys

    def read_collected() -> Iterable[bytes]:
        return list(session.execute("SELECT keys FROM kinds.collected WHERE site = %s", [WANTED]).one().keys)

    print(f"{'Way':<32}{'Found':>10}{'Seconds':>10}{'Rows read':>12}{'Nodes':>7}")
    measure("1. Scan with a filter", lambda: scan(nodes[0], None, None))
    measure(f"2. The same in {WORKERS} workers", scan_in_parallel)
    measure("3. Filed by an observer", read_filed)
    measure("4. Collected by an endpoint", collect)
    measure("   and read afterwards", read_collected)
    index_urls(session)
    measure("5. Scan with an index", lambda: scan(nodes[0], None, None))
    print("\nAll five ways agree.")


def key_of(number: int) -> bytes:
    return hashlib.sha256(b"%d" % number).hexdigest()[:16].encode()


def site_of(number: int) -> str:
    return SITES[number % len(SITES)]


def load(host: str, numbers: range) -> None:
    with happybase.Connection(host).table("documents").batch(batch_size=1000) as batch:
        for number in numbers:
            url = f"{site_of(number)}/{number}".encode()
            batch.put(key_of(number), {b"contents:url": url, b"contents:html": b"<p>Document %d</p>" % number * 4})


def scan(host: str, start: bytes | None, stop: bytes | None) -> list[bytes]:
    table = happybase.Connection(host).table("documents")
    return [key for key, _ in table.scan(start, stop, columns=[b"contents:url"], filter=FILTER)]


def index_urls(session: Session) -> None:
    session.execute(
        "CREATE INDEX by_url ON hbase.documents (value) USING 'sai' WITH OPTIONS = {'column': 'contents:url'}"
    )
    state = "SELECT state FROM system_views.indexes WHERE keyspace_name = 'hbase' AND table_name = 'documents'"
    while session.execute(state).one().state != "ready":
        time.sleep(0.2)


def rows_examined(nodes: list[str]) -> list[int]:
    """How many rows each node has looked at since it started."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    pages = [direct.open(f"http://{node}:{HTTP_PORT}/metrics").read().decode() for node in nodes]
    return [int(float(re.findall(r"^gyre_rows_examined_total\S* (\S+)", page, re.MULTILINE)[0])) for page in pages]


if __name__ == "__main__":
    main()
