//! Code as part of the schema.

use gyre_cql::message::{Parameters, Request, Response, Values};

use super::endpoints::TOTAL;
use super::*;
use crate::world::simulate;

const SCHEMA: &str = r#"
    CREATE TYPE spot (x int);
    CREATE TABLE parents (id int PRIMARY KEY, name text, spare int);
    CREATE TABLE children (id int PRIMARY KEY, parent int, spare int);
    CREATE FUNCTION "Far"(s frozen<spot>, m map<text, frozen<list<int>>>) RETURNS NULL ON NULL INPUT RETURNS text
      LANGUAGE lua AS 'return ''$$'' .. s.x';
    CREATE OBSERVER has_parent ON children LANGUAGE lua AS $$
      function before_put(row) assert(db.query('SELECT name FROM parents WHERE id = ?', row.parent)[1], 'an orphan') end
    $$;
    CREATE OBSERVER starts ON NODE LANGUAGE lua AS $$ function on_start() end $$;"#;

/// The statements that create a keyspace.
async fn described(client: &Client, keyspace: &str) -> String {
    let (text, parameters) = (format!("DESCRIBE KEYSPACE {keyspace}"), Parameters::at(One));
    let request = Request::Query { text, values: Values::default(), parameters };
    let Ok(Response::Rows(rows)) = client.coordinator.handle(&client.session, request, false).await.result else {
        panic!()
    };
    rows.iter().map(|row| format!("{}\n", String::from_utf8_lossy(row[3].unwrap()))).collect()
}

#[test]
fn describe_and_snapshots_bring_all_code_back() {
    simulate(async {
        let (world, client) = ring(&format!("{SCHEMA} {TOTAL}")).await;
        let schema = described(&world.client(2, One), "ks").await;
        assert_eq!(["FUNCTION", "AGGREGATE", "OBSERVER"].map(|kind| schema.matches(kind).count()), [2, 1, 2]);
        run_all(&client, "ADMIN SNAPSHOT saved; DROP KEYSPACE ks").await;
        run_all(&client, &schema).await;
        assert_eq!(described(&client, "ks").await, schema);
        run_all(&client, "DROP KEYSPACE ks; ADMIN RESTORE SNAPSHOT saved; ADMIN RESTORE SNAPSHOT saved AS twin").await;
        assert_eq!(described(&client, "ks").await, schema);

        client.run("INSERT INTO twin.parents (id) VALUES (1)").await;
        client.run("INSERT INTO twin.children (id, parent) VALUES (1, 1)").await;
        assert_refused(&client, "INSERT INTO ks.children (id, parent) VALUES (1, 1)", "an orphan").await;
        assert_eq!(client.run(r#"SELECT total(id), "Far"({x: 1}, {}) FROM twin.children"#).await, ["1, '$$1'"]);

        // A rule that is newer than the snapshot stays.
        observe(&client, "has_parent", "children", "function before_put() error('closed') end").await;
        client.run("ADMIN RESTORE SNAPSHOT saved ks.children").await;
        client.run("TRUNCATE children").await;
        assert_refused(&client, "INSERT INTO children (id) VALUES (1)", "closed").await;
    });
}

#[test]
fn what_code_depends_on_cannot_be_taken_away() {
    simulate(async {
        let (_world, client) = ring(&format!("{SCHEMA} {TOTAL}")).await;
        let plus = "CREATE OR REPLACE FUNCTION plus(a int, b int)";
        for (statement, cause) in [
            ("DROP FUNCTION plus", "still used by aggregate ks.total(int)"),
            ("DROP TYPE spot", "still used by function ks.\"Far\"(spot, map<text, frozen<list<int>>>)"),
            ("DROP TABLE parents", "used by observer ks.has_parent"),
            ("ALTER TABLE parents DROP name", "named by observer ks.has_parent"),
            ("ALTER TABLE parents RENAME id TO number", "named by observer ks.has_parent"),
            ("ALTER TABLE children DROP parent", "named by observer ks.has_parent"),
            (&format!("{plus} CALLED ON NULL INPUT RETURNS text LANGUAGE lua AS ''"), "cannot change what it returns"),
        ] {
            assert_refused(&client, statement, cause).await;
        }
        let allowed = r#"ALTER TABLE parents DROP spare; DROP TABLE children; DROP TABLE parents;
            DROP AGGREGATE total(int); DROP FUNCTION plus(int, int); DROP FUNCTION "Far"; DROP TYPE spot;
            DROP OBSERVER starts ON NODE; DROP OBSERVER IF EXISTS has_parent; DROP FUNCTION IF EXISTS plus"#;
        run_all(&client, allowed).await;
        assert_eq!(described(&client, "ks").await.lines().count(), 1);
    });
}

#[test]
fn a_definition_that_could_not_work_is_refused() {
    simulate(async {
        let (_world, client) = ring(&format!("{SCHEMA} {TOTAL}")).await;
        let function = |head: &str, body: &str| {
            format!("CREATE FUNCTION {head} CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $${body}$$")
        };
        let observer = |head: &str, body: &str| format!("CREATE {head} LANGUAGE lua AS $${body}$$");
        let aggregate = |rest: &str| format!("CREATE AGGREGATE g(int) SFUNC plus {rest}");
        for (statement, cause) in [
            (function("f()", "\n\nreturn return"), "The Lua code, line 3"),
            (function("f(end int)", ""), "Argument end is no name in Lua"),
            (function("plus(a int, b int)", ""), "already exists"),
            (function("total(a int)", ""), "is an aggregate"),
            (aggregate("STYPE bigint"), "must be the function ks.plus(bigint, int)"),
            (aggregate("STYPE int INITCOND 'x'"), "Invalid value for INITCOND"),
            (aggregate("STYPE int INITCOND ?"), "bind marker"),
            (aggregate("STYPE int MERGEFUNC plus INITCOND 10"), "merging it with itself"),
            (
                function("plus(a int, b int)", "return a + b + 1").replace("CREATE", "CREATE OR REPLACE"),
                "INITCOND of ks.total(int), so merging it with itself",
            ),
            (observer("OBSERVER o ON parents", "\nfunction before_put("), "The Lua code, line 2"),
            (observer("OBSERVER o ON parents", "local function before_put() end"), "as global functions"),
            (observer("OBSERVER o ON parents", "function on_flush() end"), "some of these hooks and no others"),
            (observer("OBSERVER o ON nope", "function before_put() end"), "Table ks.nope does not exist"),
            (observer("OBSERVER other.o ON ks.parents", "function before_put() end"), "in the keyspace of its table"),
            (observer("OR REPLACE OBSERVER has_parent ON parents", "function before_put() end"), "something else"),
            ("DROP OBSERVER has_parent ON parents".into(), "does not exist"),
        ] {
            assert_refused(&client, &statement, cause).await;
        }
        client.run(&function("IF NOT EXISTS plus(a int, b int)", "return 0")).await;
        client.run("INSERT INTO parents (id) VALUES (plus(1, 2))").await;
        assert_eq!(client.run("SELECT id FROM parents").await, ["3"]);
    });
}
