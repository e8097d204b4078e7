-- Literals of every type, read back as they are, as text and as JSON.
CREATE TYPE spot (x int, "Label" text);
CREATE TABLE v (k int PRIMARY KEY, a ascii, b blob, bo boolean, d date, db double, de decimal, du duration, f float, i inet, t time, ti tinyint, ts timestamp, tu timeuuid, tx text, vi varint);
INSERT INTO v (k, a, b, bo, d, db, de, du, f, i, t, ti, ts, tu, tx, vi) VALUES (1, 'it''s', 0xAB, true, '2020-01-31', 1e-5, 1.50e10, 1y2mo3d4h, 12345678, '::1', '01:02:03.5', -128, '2020-01-31 03:04+0100', 860bd000-2d0c-11ea-8080-808080808080, '서울 "a"', 123456789012345678901234567890);
SELECT JSON * FROM v;
--> [json]
--> {"k": 1, "a": "it's", "b": "0xab", "bo": true, "d": "2020-01-31", "db": 1.0E-5, "de": 1.50E+10, "du": "1y2mo3d4h", "f": 1.2345678E7, "i": "0:0:0:0:0:0:0:1", "t": "01:02:03.500000000", "ti": -128, "ts": "2020-01-31 02:04:00.000Z", "tu": "860bd000-2d0c-11ea-8080-808080808080", "tx": "서울 \"a\"", "vi": 123456789012345678901234567890}
SELECT cast(ts AS text), cast(de AS text), cast(f AS decimal), cast(vi AS int), cast(tu AS date), cast(k AS int) FROM v;
--> cast(ts as text) | cast(de as text) | cast(f as decimal) | cast(vi as int) | cast(tu as date) | k
--> 2020-01-31T02:04:00.000Z | 1.50E+10 | 12345678 | 1312754386 | 2020-01-02 | 1
CREATE TABLE c (k int PRIMARY KEY, l list<int>, m map<int, frozen<set<text>>>, p tuple<int, text>, u spot, ve vector<float, 2>);
INSERT INTO c (k, l, m, p, u, ve) VALUES (1, [2, 1, 2], {10: {'b', 'a', 'b'}, 9: {}}, (1, null), {"Label": 'a'}, [1, 2.5]);
SELECT JSON * FROM c;
--> [json]
--> {"k": 1, "l": [2, 1, 2], "m": {"9": [], "10": ["a", "b"]}, "p": [1, null], "u": {"x": null, "\"Label\"": "a"}, "ve": [1.0, 2.5]}

-- A column that the JSON leaves out becomes null, unless the default is UNSET.
INSERT INTO c JSON '{"K": 2, "l": [1], "m": {"3": ["z", "y"]}, "u": {"x": "7"}}';
INSERT INTO c JSON '{"k": 2, "p": [4, "four"]}' DEFAULT UNSET;
SELECT JSON * FROM c WHERE k = 2;
--> [json]
--> {"k": 2, "l": [1], "m": {"3": ["y", "z"]}, "p": [4, "four"], "u": {"x": 7, "\"Label\"": null}, "ve": null}
INSERT INTO c JSON '{"k": 2, "l": [5]}';
SELECT k, l, m FROM c WHERE k = 2;
--> k | l | m
--> 2 | [5] | null
UPDATE c SET l = from_json('[6, 7]') WHERE k = 2;
SELECT to_json(l) AS l, to_json(m) AS m FROM c WHERE k = 2;
--> l | m
--> [6, 7] | null

-- An empty value is not null, and an empty collection is.
INSERT INTO v (k, tx, vi) VALUES (2, '', blob_as_varint(0x));
SELECT count(tx), count(vi), count(a) FROM v WHERE k = 2;
--> system.count(tx) | system.count(vi) | system.count(a)
--> 1 | 1 | 0
UPDATE c SET l = [], m = {} WHERE k = 1;
SELECT l, m FROM c WHERE k = 1;
--> l | m
--> null | null

INSERT INTO v (k, ti) VALUES (3, 128);
--> Invalid: Invalid value for ti of type tinyint: '128' is not a valid tinyint: write a whole number from -128 to 127
INSERT INTO v (k, a) VALUES (3, 'é');
--> Invalid: Invalid value for a of type ascii: it has characters outside US-ASCII: use the type text for those
INSERT INTO v (k, d) VALUES (3, '2021-02-29');
--> Invalid: Invalid value for d of type date: '2021-02-29' is not a valid date: write a day as yyyy-mm-dd
INSERT INTO v (k, du) VALUES (3, 1h1d);
--> Invalid: Invalid value for du of type duration: '1h1d' is not a valid duration: write a duration from its largest unit down, as 1y2mo3d4h5m or P1Y2M3DT4H5M
INSERT INTO v (k, tx) VALUES (3, 5);
--> Invalid: Invalid value for tx of type text: 5 is a whole number
INSERT INTO v (k, tu) VALUES (3, 00000000-0000-4000-8000-000000000000);
--> Invalid: Invalid value for tu of type timeuuid: a timeuuid is a UUID of version 1, and this has version 4
INSERT INTO v (k, ti) VALUES (3, (int) 1);
--> Invalid: (int)1 has type int, and ti needs type tinyint: convert it, as with CAST
INSERT INTO c (k, l) VALUES (3, [1, null]);
--> Invalid: null is not allowed inside a list<int>
INSERT INTO c (k, m) VALUES (3, {x: 1});
--> Invalid: Invalid value for m: {x: 1} does not have the form of a map<int, frozen<set<text>>>
INSERT INTO c (k, ve) VALUES (3, [1]);
--> Invalid: a vector<float, 2> has 2 elements, not 1
INSERT INTO c (k, u) VALUES (3, {label: 'a'});
--> Invalid: Type spot has no field label: did you mean "Label"?
INSERT INTO c JSON '{"k": 3, "ll": []}';
--> Invalid: The JSON names ll, which is no column of values.c
INSERT INTO c JSON '{"k": 3, "l": [1.5]}';
--> Invalid: Invalid JSON for column l: '1.5' is not a valid int: write a whole number from -2147483648 to 2147483647
INSERT INTO c JSON '{"l": []}';
--> Invalid: Invalid null value for column k: the primary key is never null
