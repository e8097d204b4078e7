-- Functions, aggregates and observers in Lua, as a client sees them.
CREATE TABLE docs (id int PRIMARY KEY, url text, site text);
CREATE OBSERVER file_by_site ON docs LANGUAGE lua AS $$
  function before_put(row)
    if not row.url then error('a document needs a url') end
    row.site = row.url:match('^[^/]+')
  end
$$;
CREATE FUNCTION plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $$ return a + b $$;
CREATE AGGREGATE total(int) SFUNC plus STYPE int MERGEFUNC plus INITCOND 0;
INSERT INTO docs (id, url) VALUES (1, 'a.org/x');
INSERT INTO docs (id, url) VALUES (plus(1, 1), 'b.org/y');
INSERT INTO docs (id) VALUES (3);
--> Invalid: Observer user_code.file_by_site, line 3: a document needs a url
SELECT site, plus(id, 10) FROM docs WHERE id IN (1, plus(1, 1));
--> site | user_code.plus(id, 10)
--> a.org | 11
--> b.org | 12
SELECT total(id), count(*) FROM docs;
--> user_code.total(id) | count
--> 3 | 2
SELECT JSON total(id) AS sum FROM docs WHERE site = 'b.org' ALLOW FILTERING;
--> [json]
--> {"sum": 2}
SELECT plus(id, null) FROM docs;
--> FunctionFailure: Function user_code.plus(int, int), line 1: attempt to perform arithmetic (add) on number and nil
SELECT column_name, user_code.plus(position, 1) AS next FROM system_schema.columns WHERE keyspace_name = 'user_code';
--> column_name | next
--> id | 1
--> site | 0
--> url | 0
SELECT user_code.total(position) FROM system_schema.columns WHERE keyspace_name = 'user_code';
--> user_code.total(position)
--> -2

DESCRIBE FUNCTIONS;
--> keyspace_name | type | name
--> user_code | function | plus(int, int)
DESCRIBE FUNCTION plus;
--> keyspace_name | type | name | create_statement
--> user_code | function | plus(int, int) | CREATE FUNCTION user_code.plus(a int, b int)
-->     CALLED ON NULL INPUT
-->     RETURNS int
-->     LANGUAGE lua
-->     AS $$ return a + b $$;
DESCRIBE AGGREGATE total;
--> keyspace_name | type | name | create_statement
--> user_code | aggregate | total(int) | CREATE AGGREGATE user_code.total(int)
-->     SFUNC plus
-->     STYPE int
-->     MERGEFUNC plus
-->     INITCOND 0;
DESCRIBE OBSERVER file_by_site;
--> keyspace_name | type | name | create_statement
--> user_code | observer | file_by_site | CREATE OBSERVER user_code.file_by_site ON user_code.docs
-->     LANGUAGE lua
-->     AS $$
-->   function before_put(row)
-->     if not row.url then error('a document needs a url') end
-->     row.site = row.url:match('^[^/]+')
-->   end
--> $$;
SELECT * FROM system_schema.functions WHERE keyspace_name = 'user_code';
--> keyspace_name | function_name | argument_types | argument_names | body | called_on_null_input | language | return_type
--> user_code | plus | ['int', 'int'] | ['a', 'b'] |  return a + b  | true | lua | int
SELECT * FROM system_schema.aggregates WHERE keyspace_name = 'user_code';
--> keyspace_name | aggregate_name | argument_types | final_func | initcond | merge_func | return_type | state_func | state_type
--> user_code | total | ['int'] | null | 0 | plus | int | plus | int

-- What is allowed and may not be meant gets a warning.
CREATE FUNCTION now() CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS 'return 1';
--> Warning: now is also built in: call yours as user_code.now
CREATE OBSERVER half ON docs LANGUAGE lua AS 'function after_get() end function after_delete() error("late") end';
--> Warning: after_get sees reads by partition key and after_scan all others: a rule for every read needs both
DELETE FROM docs WHERE id = 1;
--> Warning: The write has been made, but after_delete failed. Observer user_code.half, line 1: late
SELECT id, user_code.now() FROM docs;
--> id | user_code.now()
--> 2 | 1
