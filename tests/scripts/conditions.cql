CREATE TYPE place (city text, zip int);
CREATE TABLE account (id int PRIMARY KEY, balance int, tags set<text>, limits map<text, int>, steps list<int>, home place);

-- A write that is not applied shows the row that stood in its way, if there is one.
UPDATE account SET balance = 1 WHERE id = 1 IF EXISTS;
--> [applied]
--> false
INSERT INTO account (id, balance, tags) VALUES (1, 10, {'new'}) IF NOT EXISTS;
--> [applied]
--> true
INSERT INTO account JSON '{"id": 1, "balance": 20}' IF NOT EXISTS;
--> [applied] | id | balance | home | limits | steps | tags
--> false | 1 | 10 | null | null | null | {'new'}
UPDATE account SET balance = 5 WHERE id = 1 IF balance > 10 AND tags CONTAINS 'new';
--> [applied] | balance | tags
--> false | 10 | {'new'}
UPDATE account SET limits['day'] = 3, steps = steps + [7], home.zip = 1 WHERE id = 1 IF balance IN (9, 10);
--> [applied]
--> true

-- Elements and fields can be compared.
UPDATE account SET steps[0] = 8 WHERE id = 1 IF limits['day'] = 3 AND steps[0] <= 7 AND home.zip = 1 AND limits CONTAINS KEY 'day';
--> [applied]
--> true
UPDATE account SET balance = 0 WHERE id = 1 IF steps = [7];
--> [applied] | steps
--> false | [8]

-- Null equals null and differs from every value. It has no order, and stands for an empty collection.
UPDATE account SET balance = 2 WHERE id = 2 IF balance < 5;
--> [applied]
--> false
UPDATE account SET balance = 2 WHERE id = 2 IF balance != 5 AND tags = {} AND steps[4] = null AND home.city IN (null);
--> [applied]
--> true
UPDATE account SET balance = 3 WHERE id = 2 IF balance < null;
--> Invalid: Invalid condition on column balance: null and empty collections compare only by =, != and IN

-- The operators that Gyre adds to WHERE work here too.
UPDATE account SET balance = 3 WHERE id = 2 IF balance BETWEEN 2 AND 4 AND balance NOT IN (3) AND tags NOT CONTAINS 'x' AND home IS NULL;
--> [applied]
--> true
DELETE FROM account WHERE id = 2 IF balance IS NULL;
--> [applied] | balance
--> false | 3
DELETE FROM account WHERE id = 2 IF EXISTS;
--> [applied]
--> true
SELECT * FROM account;
--> id | balance | home | limits | steps | tags
--> 1 | 10 | {city: null, zip: 1} | {'day': 3} | [8] | {'new'}

-- A batch is applied whole if all its conditions hold, and otherwise shows each row that they are about.
CREATE TABLE bill (payer text, id int, total int STATIC, paid boolean, PRIMARY KEY (payer, id));
INSERT INTO bill (payer, total) VALUES ('ada', 0) IF NOT EXISTS;
--> [applied]
--> true
BEGIN BATCH
  UPDATE bill SET total = 2 WHERE payer = 'ada' IF total = 0;
  INSERT INTO bill (payer, id, paid) VALUES ('ada', 1, false);
  INSERT INTO bill (payer, id, paid) VALUES ('ada', 2, true) IF NOT EXISTS;
APPLY BATCH;
--> [applied]
--> true
BEGIN BATCH
  UPDATE bill SET paid = true WHERE payer = 'ada' AND id = 1 IF paid = false;
  UPDATE bill SET paid = true WHERE payer = 'ada' AND id = 2 IF paid = false AND total = 2;
APPLY BATCH;
--> [applied] | payer | id | paid | total
--> false | ada | 1 | false | 2
--> false | ada | 2 | true | 2
UPDATE bill SET total = 1 WHERE payer = 'ada' AND id = 2 IF paid = true;
--> [applied]
--> true
UPDATE bill SET total = 0 WHERE payer = 'ada' IF total = 2;
--> [applied] | total
--> false | 1
SELECT * FROM bill;
--> payer | id | total | paid
--> ada | 1 | 1 | false
--> ada | 2 | 1 | true

-- Its deletions of partitions and ranges come before its writes, but that of one row wins over them.
BEGIN BATCH
  DELETE FROM bill WHERE payer = 'ada';
  INSERT INTO bill (payer, id, paid) VALUES ('ada', 3, false) IF NOT EXISTS;
APPLY BATCH;
--> [applied]
--> true
SELECT * FROM bill;
--> payer | id | total | paid
--> ada | 3 | null | false
BEGIN BATCH
  DELETE FROM bill WHERE payer = 'ada' AND id = 4;
  INSERT INTO bill (payer, id, total, paid) VALUES ('ada', 4, 9, false) IF NOT EXISTS;
  INSERT INTO bill (payer, id, paid) VALUES ('ada', 5, true);
  DELETE FROM bill WHERE payer = 'ada' AND id > 4;
APPLY BATCH;
--> [applied]
--> true
SELECT * FROM bill;
--> payer | id | total | paid
--> ada | 3 | 9 | false
--> ada | 5 | 9 | true
BEGIN BATCH
  DELETE FROM account WHERE id = 1 IF EXISTS;
  INSERT INTO account (id, balance) VALUES (1, 7);
APPLY BATCH;
--> [applied]
--> true
SELECT id, balance, tags FROM account;
--> id | balance | tags
--> 1 | 7 | null

-- A map's value is compared by its own type, and not by that of the keys.
UPDATE account SET limits = {'day': -1} WHERE id = 1 IF EXISTS;
--> [applied]
--> true
UPDATE account SET balance = 0 WHERE id = 1 IF limits['day'] < 0;
--> [applied]
--> true

-- With a condition, a number or text can be added to, unless it is null.
CREATE TABLE note (id int PRIMARY KEY, edits int, body text, stars int);
INSERT INTO note (id, edits, body) VALUES (1, 1, 'a');
UPDATE note SET edits = edits + 2, body += 'b', stars += 1 WHERE id = 1 IF EXISTS;
--> [applied]
--> true
SELECT * FROM note;
--> id | body | edits | stars
--> 1 | ab | 3 | null
UPDATE note SET stars = stars + null WHERE id = 1 IF EXISTS;
--> [applied]
--> true
UPDATE note SET edits = edits + null WHERE id = 1 IF EXISTS;
--> Invalid: Cannot change column edits: null cannot be added

-- A change sees its own row, whatever the condition is about.
CREATE TABLE shelf (k int, c int, open boolean STATIC, n int, l list<int>, PRIMARY KEY (k, c));
UPDATE shelf SET open = true, n = 1, l = [1, 2] WHERE k = 1 AND c IN (1, 2);
UPDATE shelf SET n = n + 1, l[0] = 5 WHERE k = 1 AND c = 2 IF open = true;
--> [applied]
--> true
SELECT n, l FROM shelf WHERE k = 1 AND c = 2;
--> n | l
--> 2 | [5, 2]

-- A literal that is no value is refused even if the condition fails. What must be computed is not looked at.
UPDATE shelf SET l = [null] WHERE k = 1 AND c = 2 IF open = false;
--> Invalid: null is not allowed inside a list<int>
ALTER TABLE shelf ADD size vector<float, 2>;
UPDATE shelf SET size = [] WHERE k = 1 AND c = 2 IF open = false;
--> Invalid: a vector<float, 2> has 2 elements, not 0
UPDATE shelf SET size = [1, null] WHERE k = 1 AND c = 2 IF open = false;
--> Invalid: null is not allowed inside a vector<float, 2>
UPDATE shelf SET size = [(float) 1 + 1] WHERE k = 1 AND c = 2 IF open = false;
--> Invalid: a vector<float, 2> has 2 elements, not 1
UPDATE shelf SET l = [null, blob_as_int(0x01)] WHERE k = 1 AND c = 2 IF open = false;
--> [applied] | open
--> false | true

-- Any other mistake in a batch is refused too.
BEGIN BATCH UPDATE shelf SET n = 1 WHERE k = 1 AND c = 2 IF n = 0; DELETE n FROM shelf WHERE k = 1 AND c > 2; APPLY BATCH;
--> Invalid: Some clustering keys are missing: c. A write needs a value for each, by = or IN
BEGIN BATCH UPDATE shelf SET n = 1 WHERE k = 1 AND c = 1 IF n = 0; DELETE FROM shelf WHERE k = 1 AND c = 2 IF n < null; APPLY BATCH;
--> Invalid: Invalid condition on column n: null and empty collections compare only by =, != and IN

-- What cannot be one step on one partition is refused.
UPDATE account SET balance = 1 WHERE id IN (1, 2) IF EXISTS;
--> Invalid: A conditional write or batch cannot pick keys by IN: name each row by =
UPDATE account SET balance = 1 WHERE id = 1 IF id = 1;
--> Invalid: Invalid condition on column id: it is part of the primary key; put it in WHERE
UPDATE account USING TIMESTAMP 5 SET balance = 1 WHERE id = 1 IF EXISTS;
--> Invalid: A conditional write or batch is given its timestamp when it is agreed: remove USING TIMESTAMP
DELETE FROM bill WHERE payer = 'ada' IF EXISTS;
--> Invalid: Some clustering keys are missing: id. A write needs a value for each, by = or IN
BEGIN BATCH DELETE FROM account WHERE id = 1 IF EXISTS; DELETE FROM account WHERE id = 2; APPLY BATCH;
--> Invalid: A batch with conditions must stay in one partition of one table: split it
BEGIN BATCH DELETE FROM account WHERE id = 1 IF EXISTS; UPDATE account USING TIMESTAMP 5 SET balance = 1 WHERE id = 1; APPLY BATCH;
--> Invalid: A conditional write or batch is given its timestamp when it is agreed: remove USING TIMESTAMP
BEGIN BATCH DELETE FROM account WHERE id = 1 IF EXISTS; INSERT INTO account (id) VALUES (1) IF NOT EXISTS; APPLY BATCH;
--> Invalid: One row cannot have more than one of IF EXISTS, IF NOT EXISTS and conditions on columns: keep one
CREATE TABLE hits (id int PRIMARY KEY, n counter);
UPDATE hits SET n = n + 1 WHERE id = 1 IF EXISTS;
--> Invalid: conditions.hits holds counters, which take no conditions: remove IF
