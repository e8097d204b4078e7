//! `COPY FROM` and `COPY TO`.

use gyre::client::Client;

use crate::harness::{Cql, Ring, Running};

const EVERY_TYPE: &str = "CREATE TABLE every (k int PRIMARY KEY, a address, b blob, bo boolean, d date, db double, \
    de decimal, du duration, f float, i inet, l list<text>, m map<text, frozen<list<int>>>, s set<timestamp>, t text, \
    ti time, ts timestamp, tu tuple<int, text, inet>, u uuid, v vector<float, 2>, vi varint, \
    w frozen<tuple<ascii, bigint, smallint, tinyint, timeuuid>>)";
const ALL_BUT_W: &str = "(k, a, b, bo, d, db, de, du, f, i, l, m, s, t, ti, ts, tu, u, v, vi)";
const FULL_ROW: &str = r#"(1, {street: 'x', "Zip": 5}, 0xcafe, true, '2024-01-02', 1.25e20, 1.50, 1mo2d3h, 0.5, '::1',
    ['a,b', 'it''s', 'q"r', ''], {'k': [1, 2]}, {'2024-01-02 03:04:05+0000'}, 'a"b', '12:00:01.5',
    '2024-01-02 03:04:05.678+0000', (1, 'x', '10.0.0.1'), 550e8400-e29b-41d4-a716-446655440000, [1.5, 2],
    123456789012345678901234567890)"#;
/// [`FULL_ROW`] as cqlsh writes it.
const FROM_CQLSH: &str = concat!(
    r#"1,"{street: 'x', Zip: 5}",0xcafe,True,2024-01-02,1.25e+20,1.50,1mo2d3h,0.5,::1,"['a,b', 'it''s', 'q\"r', '']","#,
    r#""{'k': [1, 2]}",{'2024-01-02 03:04:05.000+0000'},a\"b,12:00:01.500000000,2024-01-02 03:04:05.678+0000,"#,
    r#""(1, 'x', '10.0.0.1')",550e8400-e29b-41d4-a716-446655440000,"[1.5, 2]",123456789012345678901234567890"#,
    "\r\n"
);

struct Fixture {
    ring: Ring,
    client: Client,
}

#[tokio::test]
async fn every_value_comes_back_as_it_was() {
    let fixture = Fixture::new().await;
    let client = &fixture.client;
    client.run("CREATE TYPE address (street text, \"Zip\" int)").await;
    client.run(EVERY_TYPE).await;
    client.run(&format!("INSERT INTO every {ALL_BUT_W} VALUES {FULL_ROW}")).await;
    let inserted = client.query("SELECT * FROM every").await.unwrap().rows;
    client.run("TRUNCATE every").await;
    fixture.import(&format!("every {ALL_BUT_W}"), "", FROM_CQLSH).output().await;
    assert_eq!(client.query("SELECT * FROM every").await.unwrap().rows, inserted);

    for values in [
        "(k) VALUES (2)",
        "(k, t, b, db, f, tu, a) VALUES (3, '', 0x, NaN, -Infinity, (null, '', null), {\"Zip\": -1})",
        "(k, t, l, du, de) VALUES (4, ' 서울,\r\n\"x\"\\\\n\\', ['\n', 'null', '\\'], -1y2ns, -1e-30)",
        "(k, t, w) VALUES (5, 'NULL', ('a', -9223372036854775808, -2, 3, 50554d6e-29bb-11e5-b345-feff819cdc9f))",
    ] {
        client.run(&format!("INSERT INTO every {values}")).await;
    }
    fixture.round_trip("every", "").await;
    fixture.round_trip("every", r#"WITH HEADER = true AND DELIMITER = '\t' AND NULL = 'NULL' AND ESCAPE = '"'"#).await;
    let local = "DECIMALSEP = ',' AND BOOLSTYLE = 'ja,nein' AND DATETIMEFORMAT = '%d.%m.%Y %H:%M:%S.%f'";
    fixture.round_trip("every", &format!("WITH DELIMITER = ';' AND {local}")).await;

    client.run("CREATE TABLE statics (p text, c int, a int, s int STATIC, PRIMARY KEY (p, c))").await;
    client.run("INSERT INTO statics (p, s) VALUES ('no rows', 1)").await;
    client.run("INSERT INTO statics (p, c, s) VALUES ('a row', 2, 3)").await;
    fixture.round_trip("statics", "").await;

    client.run("CREATE TABLE counters (k int PRIMARY KEY, a counter, b counter)").await;
    client.run("UPDATE counters SET a = a - 5 WHERE k = 1").await;
    fixture.round_trip("counters", "").await;
}

#[tokio::test]
async fn an_import_follows_its_options_and_names_what_is_wrong() {
    let fixture = Fixture::new().await;
    let client = &fixture.client;
    client.run("CREATE TABLE t (k int PRIMARY KEY, n int, v text)").await;
    let taken_rows = async || {
        let mut rows = client.run("SELECT k, n, v FROM t").await;
        client.run("TRUNCATE t").await;
        rows.sort();
        rows
    };

    fixture
        .import("t", "WITH HEADER = true AND SKIPCOLS = 'Extra'", "\u{feff}V, K,extra\r\n\r\nx, 1 ,y\r\n,,\r\n")
        .output()
        .await;
    assert_eq!(taken_rows().await, ["1|null|x"]);
    fixture.import("t (k)", "WITH SKIPROWS = 1 AND MAXROWS = 2 AND TTL = 500", "1\n2\n3\n4").output().await;
    assert_eq!(taken_rows().await, ["2|null|null", "3|null|null"]);
    fixture.import("t", "WITH HEADER = true", "k, v\n1, \"a, b\"\n2,  c").output().await;
    assert_eq!(taken_rows().await, ["1|null|a, b", "2|null| c"]);
    let overwrites: String = (0..300).rev().map(|n| format!("1,{n},\n")).collect();
    fixture.import("t", "", &overwrites).output().await;
    assert_eq!(taken_rows().await, ["1|0|null"]);

    let bad = "1,1,\"two\nlines\"\n2,x,b\n3,3,c\n";
    let message = fixture.import("t", "", bad).error().await;
    assert!(message.contains("in.csv: line 3, column 2 (n): 'x' is not a valid int"), "{message}");
    assert!(message.contains("Imported 1 row before that."), "{message}");
    assert_eq!(taken_rows().await, ["1|1|two\nlines"]);
    assert!(fixture.import("t", "WITH MAXPARSEERRORS = 1", bad).finish().await.stderr.contains("left out line 3"));
    assert_eq!(taken_rows().await, ["1|1|two\nlines", "3|3|c"]);

    for (table, options, file, expected) in [
        ("t", "", "k,n,v\n", "looks like a header"),
        ("t", "", "1;2;x\n", "line 1: expected 3 columns (k, n, v), but found 1"),
        ("t", "", ",2,x\n", "line 1, column 1 (k): a key column needs a value"),
        ("t (k, n)", "WITH HEADER = true", "n,k\n1,2\n", "another order"),
        ("t (k, w)", "", "", "k.t has no column `w`"),
        ("t (n)", "", "1\n", "the key column `k`"),
        ("t", "WITH HEADERS = true", "", "no option HEADERS"),
    ] {
        let message = fixture.import(table, options, file).error().await;
        assert!(message.contains(expected), "{message}");
    }

    fixture.ring.command("cql", &["-e", "COPY k.t FROM STDIN"]).input("9,,\"\"").await.output().await;
    assert_eq!(fixture.run("COPY t TO STDOUT WITH HEADER = true").output().await, "k,n,v\n9,,\"\"\n");
    fixture.run("COPY t TO 'kept.csv'").output().await;
    fixture.run("CONSISTENCY TWO; COPY t TO 'kept.csv'").error().await;
    assert_eq!(std::fs::read_to_string(fixture.ring.scratch().folder().join("kept.csv")).unwrap(), "9,,\"\"\n");
}

impl Fixture {
    async fn new() -> Self {
        let ring = Ring::start(1).await;
        let client = ring.client(0).await;
        client.keyspace("k", 1).await;
        Self { ring, client }
    }

    fn run(&self, script: &str) -> Running {
        self.ring.command("cql", &["-e", &format!("USE k; {script}")])
    }

    fn import(&self, table: &str, options: &str, file: &str) -> Running {
        std::fs::write(self.ring.scratch().folder().join("in.csv"), file).unwrap();
        self.run(&format!("COPY {table} FROM 'in.csv' {options}"))
    }

    async fn round_trip(&self, table: &str, options: &str) {
        let rows = async || self.client.query(&format!("SELECT * FROM {table}")).await.unwrap().rows;
        let before = rows().await;
        self.run(&format!("COPY {table} TO 'out.csv' {options}; TRUNCATE {table}")).output().await;
        assert!(rows().await.is_empty());
        self.run(&format!("COPY {table} FROM 'out.csv' {options}")).output().await;
        assert_eq!(rows().await, before, "{table} {options}");
    }
}
