//! `gyre cql` with scripts.

use crate::harness::{Cql, Ring};

const SCHEMA: &str = "\u{feff}-- Saved on Windows; no semicolon after the shell's own command.\r
CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};\r
USE k;\r
CONSISTENCY quorum\r
CREATE TABLE t (p int, c int, v text, s set<text>, PRIMARY KEY (p, c));\r
CREATE INDEX by_v ON t (v) USING 'sai';\r
BEGIN BATCH\r
  INSERT INTO t (p, c, v, s) VALUES (1, 1, '서울;', {'it''s'});\r
  INSERT INTO t (p, c, v) VALUES (1, 20, 'a\r
b');\r
APPLY BATCH;\r
";

#[tokio::test]
async fn scripts_run_from_a_file_an_argument_and_a_pipe() {
    let ring = Ring::start(1).await;
    let save = |name: &str, text: &str| std::fs::write(ring.scratch().folder().join(name), text).unwrap();
    let execute = |script: &str| ring.command("cql", &["-e", script]);
    save("schema.cql", SCHEMA);
    assert_eq!(ring.command("cql", &["-f", "schema.cql"]).output().await, "");

    let table = r"
  c | v     | s
----+-------+-----------
  1 | 서울; | {'it''s'}
 20 | a\nb  | null

(2 rows)
";
    assert_eq!(execute("SELECT c, v, s FROM k.t").output().await, table);
    assert_eq!(ring.command("cql", &[]).input("USE k;\nSELECT c, v, s\nFROM t;").await.output().await, table);
    assert!(execute("PAGING 1; SELECT c FROM k.t").output().await.ends_with(" 20\n\n(2 rows)\n"));
    assert!(execute("EXPAND ON; SELECT c FROM k.t").output().await.contains(" row | 2\n-----+----\n c   | 20\n"));

    let traced = execute("TRACING ON; SELECT c FROM k.t WHERE v = '서울;'").output().await;
    assert!(
        traced.contains("\n n1   |") && traced.contains("by_v") && traced.contains("Nodes touched: 1."),
        "{traced}"
    );
    let refused = execute("CONSISTENCY TWO; SELECT c FROM k.t WHERE p = 1").error().await;
    assert!(refused.contains("Unavailable: "), "{refused}");

    // What DESCRIBE prints is a script that makes the schema again.
    let described = execute("DESCRIBE KEYSPACE k").output().await;
    save("described.cql", &described);
    assert_eq!(execute("DROP KEYSPACE k; SOURCE 'described.cql'; DESC KEYSPACE k").output().await, described);

    save("bad.cql", "INSERT INTO k.t (p, c) VALUES (2, 1);\n\nSELEKT 1;\nINSERT INTO k.t (p, c) VALUES (2, 2);");
    let message = execute("SOURCE 'bad.cql'").error().await;
    assert!(message.starts_with("error: bad.cql, statement at line 3: SyntaxError: "), "{message}");
    assert_eq!(ring.client(0).await.run("SELECT c FROM k.t WHERE p = 2").await, ["1"]);

    save("loop.cql", "SOURCE 'loop.cql'");
    assert!(execute("SOURCE 'loop.cql'").error().await.contains("does a file name itself?"));
    assert!(execute("TRACING maybe").error().await.contains("TRACING: expected ON or OFF at `maybe`"));
    assert!(execute("SOURCE 'none.cql'").error().await.contains("cannot read none.cql"));
}
