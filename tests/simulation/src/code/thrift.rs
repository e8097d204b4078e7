//! Observers and filters on HBase's tables.

use gyre_hbase::{Change, Edit, Get, Hbase, RowResult, Scan};

use super::*;
use crate::hbase::{TABLE, filtered, ring_with_table, scan, service};
use crate::world::simulate;

async fn put(hbase: &Hbase, row: &str, cells: &[(&str, &str)]) -> gyre_hbase::Result<()> {
    let edits = cells.iter().map(|(column, value)| Edit::Put(column.as_bytes(), value.as_bytes())).collect();
    hbase.mutate(TABLE, vec![Change { row: row.as_bytes(), edits }], None).await
}

async fn get(hbase: &Hbase, row: &str, columns: &[&str]) -> Vec<String> {
    let (rows, columns) = (vec![row.into()], columns.iter().map(|&column| column.into()).collect());
    lines(&hbase.get(TABLE, &Get { rows, columns, before: None, versions: 3 }).await.unwrap())
}

fn lines(results: &[RowResult]) -> Vec<String> {
    let cell = |(column, value, _): (&[u8], &[u8], i64)| format!(" {}={}", column.escape_ascii(), value.escape_ascii());
    results.iter().map(|it| format!("{}{}", it.row.escape_ascii(), it.cells().map(cell).collect::<String>())).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: gyre_hbase::Result<T>, cause: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn hooks_see_puts_and_deletes_alike_from_thrift_and_cql() {
    simulate(async {
        let world = ring_with_table(1, 3).await;
        let (hbase, client) = (service(&world, 1), world.client(0, Quorum));
        client.run("CREATE TABLE hbase.sites (site text, key blob, PRIMARY KEY (site, key))").await;
        let code = "
            function before_put(row)
              row['g:site'] = assert(row['f:url'], 'no url'):match('^[^/]+')
              row['f:url'], row['f:draft'] = row['f:url']:upper(), nil
              db.execute('INSERT INTO sites (site, key) VALUES (?, ?)', row['g:site'], row.key)
            end
            function before_delete(row, write) error(`{row.key} {write.extent} {write.family or next(write.cleared)}`) end";
        observe(&client, "o", "hbase.t", code).await;
        put(&hbase, "r1", &[("f:url", "a/x"), ("f:draft", "1"), ("f:n", "2")]).await.unwrap();
        assert_eq!(get(&hbase, "r1", &[]).await, ["r1 f:n=2 f:url=A/X g:site=a"]);
        let columns = "(row, family, qualifier, version, value)";
        client.run(&format!("INSERT INTO hbase.t {columns} VALUES (0x7232, 'f', 0x75726c, 1, 0x62)")).await;
        assert_eq!(get(&hbase, "r2", &[]).await, ["r2 f:url=B g:site=b"]);
        assert_eq!(client.run("SELECT key FROM hbase.sites WHERE site IN ('a', 'b')").await, ["0x7231", "0x7232"]);
        assert_fails(put(&hbase, "r3", &[("f:n", "1")]).await, "no url");
        assert_fails(hbase.check_and_put(TABLE, b"r3", (b"f:n", b""), (b"f:url", Some(b"c"))).await, "cannot join");

        for (edit, told) in [
            (Edit::DeleteRow, "r1 row nil"),
            (Edit::Delete(b"f"), "r1 family f"),
            (Edit::Delete(b"f:n"), "r1 columns f:n"),
        ] {
            assert_fails(hbase.mutate(TABLE, vec![Change { row: b"r1", edits: vec![edit] }], None).await, told);
        }
        assert_refused(&client, "DELETE FROM hbase.t WHERE row = 0x7231", "r1 row nil").await;
        assert_eq!(scan(&hbase, &Scan::default(), 10).await.len(), 2);
    });
}

#[test]
fn a_hook_sees_the_whole_row_whatever_is_asked_for() {
    simulate(async {
        let world = ring_with_table(1, 3).await;
        let (hbase, client) = (service(&world, 1), world.client(0, Quorum));
        for number in 0..9 {
            let (row, acl) = (format!("r{number}"), if number % 3 == 1 { "open" } else { "closed" });
            put(&hbase, &row, &[("f:pin", "old")]).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            put(&hbase, &row, &[("f:a", "1"), ("f:pin", "new"), ("g:acl", acl)]).await.unwrap();
        }
        let code = "function after_get(row) row['f:pin'], row['f:z'] = '*', row.key return row['g:acl'] == 'open' end \
            after_scan = after_get";
        observe(&client, "o", "hbase.t", code).await;
        assert_eq!(get(&hbase, "r1", &["f"]).await, ["r1 f:a=1 f:pin=* f:z=r1"]);
        assert!(get(&hbase, "r2", &["f:a"]).await.is_empty());
        let only_a = Scan { columns: vec!["f:a".into()], ..Scan::default() };
        for page_size in [1, 2, 10] {
            assert_eq!(lines(&scan(&hbase, &only_a, page_size).await), ["r1 f:a=1", "r4 f:a=1", "r7 f:a=1"]);
            let backwards = Scan { is_reversed: true, batch: 3, ..filtered("PageFilter(2)") };
            let rows = ["r7 f:a=1 f:pin=* f:z=r7", "r7 g:acl=open", "r4 f:a=1 f:pin=* f:z=r4", "r4 g:acl=open"];
            assert_eq!(lines(&scan(&hbase, &backwards, page_size).await), rows);
            let cells =
                Client::paged(std::slice::from_ref(&client), "SELECT value FROM hbase.t", page_size as u32).await;
            assert_eq!(cells.unwrap()[3..8], ["0x6f70656e", "0x31", "0x2a", "0x7234", "0x6f70656e"]);
        }
        assert!(
            scan(&hbase, &filtered("ValueFilter(=, 'binary:new') OR ValueFilter(=, 'binary:old')"), 5).await.is_empty()
        );
        assert_eq!(client.run("SELECT count(*) FROM hbase.t WHERE value = 0x31 ALLOW FILTERING").await, ["3"]);

        let hidden = "hides or changes a value";
        assert_fails(hbase.append(TABLE, b"r2", &[(b"f:a", b"")]).await, hidden);
        assert_fails(hbase.append(TABLE, b"r1", &[(b"f:pin", b"")]).await, hidden);
        assert_fails(hbase.check_and_put(TABLE, b"r2", (b"f:pin", b"new"), (b"f:a", None)).await, hidden);
        assert_eq!(hbase.append(TABLE, b"r1", &[(b"f:a", b"2")]).await.unwrap().0, [b"12"]);
    });
}

#[test]
fn hooks_see_increments_appends_and_checked_puts() {
    simulate(async {
        let world = ring_with_table(1, 3).await;
        let (hbase, client) = (service(&world, 1), world.client(0, Quorum));
        let code = "
            function before_put(row)
              if row['f:n'] then assert(string.unpack('>i8', row['f:n']) <= 5, 'too many') end
              row['g:touched'], row['f:s'] = 'yes', row['f:s'] and row['f:s']:upper()
            end
            function after_put(row) log.info(row.key) end";
        observe(&client, "o", "hbase.t", code).await;
        assert_eq!(hbase.increment(TABLE, b"a", b"f:n", 5).await, Ok(5));
        assert_fails(hbase.increment(TABLE, b"a", b"f:n", 1).await, "too many");
        assert_fails(hbase.append(TABLE, b"a", &[(b"f:s", b"x")]).await, "may not change the result");
        assert_eq!(hbase.check_and_put(TABLE, b"b", (b"f:s", b""), (b"f:s", Some(b"x"))).await, Ok(true));
        assert_eq!(get(&hbase, "a", &["g"]).await, ["a g:touched=yes"]);
        assert_eq!(get(&hbase, "b", &["f"]).await, ["b f:s=X"]);
        assert_eq!(logged(&world, 1), ["a", "Observer hbase.o, line 3: too many", "b"]);
    });
}

#[test]
fn a_custom_filter_and_an_aggregate_run_on_the_nodes() {
    simulate(async {
        let world = ring_with_table(1, 3).await;
        let (hbase, client) = (service(&world, 0), world.client(0, One));
        for number in 0..20 {
            put(&hbase, &format!("r{number:02}"), &[("f:n", &number.to_string()), ("g:other", "x")]).await.unwrap();
        }
        let script = "CREATE FUNCTION hbase.divisible(key text, qualifier text, value text, wanted text, divisor int)
              CALLED ON NULL INPUT RETURNS boolean LANGUAGE lua
              AS $$ return qualifier == wanted and key ~= 'r00' and value % divisor == 0 $$;
            CREATE FUNCTION hbase.add_digits(n int, value blob) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS 'return n + value';
            CREATE FUNCTION hbase.plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS 'return a + b';
            CREATE AGGREGATE hbase.total(blob) SFUNC add_digits STYPE int MERGEFUNC plus INITCOND 0";
        run_all(&client, script).await;
        let rows = scan(&hbase, &filtered("CustomFilter('divisible', 'n', '7')"), 10).await;
        assert_eq!(lines(&rows), ["r07 f:n=7", "r14 f:n=14"]);
        // The client's node is one of two that are read, and then judges the two rows that they propose.
        let on_nodes = calls(&world, "divisible");
        assert!(on_nodes[1] + on_nodes[2] >= 38 && on_nodes[0] == on_nodes[1] + on_nodes[2] + 4, "{on_nodes:?}");
        assert_eq!(client.run("SELECT total(value) FROM hbase.t WHERE family = 'f' ALLOW FILTERING").await, ["190"]);

        for (filter, cause) in [
            ("CustomFilter('nope')", "there is no function 'nope'"),
            ("CustomFilter('hbase.plus')", "must return boolean"),
            ("CustomFilter('divisible', 'n')", "needs a value for its argument divisor"),
            ("CustomFilter('divisible', 'n', 'x')", "'x' is not a valid int"),
        ] {
            assert_fails(hbase.open_scanner(TABLE, &filtered(filter)), cause);
        }
        let scanner = hbase.open_scanner(TABLE, &filtered("CustomFilter('divisible', 'other', 7)")).unwrap();
        assert_fails(hbase.next_rows(scanner, 10).await, "line 1: attempt to perform arithmetic");
    });
}
