//! The observers of `examples/observers`.

use super::*;
use crate::access::start;
use crate::world::simulate;

#[test]
fn the_access_rule_shows_a_role_its_own_notes_and_shared_ones() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        run_all(&admin, include_str!("../../../../examples/observers/access_rule.cql")).await;
        run_all(&admin, "GRANT SELECT ON notes TO ann; GRANT MODIFY ON notes TO ann").await;
        admin.run("INSERT INTO notes (owner, title) VALUES ('admin', 'plans')").await;
        ann.run("INSERT INTO notes (owner, title) VALUES ('ann', 'list')").await;
        assert_refused(&ann, "INSERT INTO notes (owner, title) VALUES ('admin', 'x')", "the notes of admin").await;
        assert_refused(&ann, "DELETE FROM notes WHERE owner = 'admin'", "the notes of admin").await;
        assert_eq!(ann.run("SELECT title FROM notes").await, ["'list'"]);
        assert!(ann.run("SELECT title FROM notes WHERE owner = 'admin'").await.is_empty());
        admin.run("INSERT INTO shares (owner, reader) VALUES ('admin', 'ann')").await;
        assert_eq!(ann.run("SELECT count(*) FROM notes").await, ["2"]);
    });
}

#[test]
fn the_referential_check_leaves_no_book_without_its_author() {
    simulate(async {
        let (_world, client) = ring(include_str!("../../../../examples/observers/referential_check.cql")).await;
        let book = "INSERT INTO books (author, title) VALUES ('Austen', 'Emma')";
        assert_refused(&client, book, "there is no author Austen").await;
        run_all(&client, &format!("INSERT INTO authors (name, born) VALUES ('Austen', 1775); {book}")).await;
        assert_refused(&client, "DELETE FROM authors WHERE name = 'Austen'", "still has the book Emma").await;
        run_all(&client, "DELETE FROM books WHERE author = 'Austen'; DELETE FROM authors WHERE name = 'Austen'").await;
    });
}

#[test]
fn the_index_table_follows_every_change() {
    simulate(async {
        let (_world, client) = ring(include_str!("../../../../examples/observers/index_table.cql")).await;
        for (statement, entries) in [
            ("INSERT INTO users (id, email) VALUES (1, 'a')", &["'a', 1"][..]),
            ("UPDATE users SET email = 'a' WHERE id = 1", &["'a', 1"]),
            ("UPDATE users SET name = 'x' WHERE id = 1", &["'a', 1"]),
            ("DELETE name FROM users WHERE id = 1", &["'a', 1"]),
            ("UPDATE users SET email = 'b' WHERE id IN (1, 2)", &["'b', 1", "'b', 2"]),
            ("INSERT INTO users (id, email) VALUES (2, null)", &["'b', 1"]),
            ("DELETE FROM users WHERE id = 1", &[]),
        ] {
            client.run(statement).await;
            assert_eq!(client.run("SELECT * FROM users_by_email").await, entries, "{statement}");
        }
    });
}
