-- A book needs an author who exists, and an author who has books cannot be deleted.
-- The check and the write are two steps, so a delete at the same moment as an insert can pass.

CREATE TABLE authors (name text PRIMARY KEY, born int);
CREATE TABLE books (author text, title text, pages int, PRIMARY KEY (author, title));

CREATE OBSERVER has_author ON books LANGUAGE lua AS $$
  function before_put(row)
    if #db.query('SELECT name FROM authors WHERE name = ?', row.author) == 0 then
      error('there is no author ' .. row.author)
    end
  end
$$;

CREATE OBSERVER has_no_books ON authors LANGUAGE lua AS $$
  function before_delete(row, write)
    if write.extent == 'columns' then return end
    local book = db.query('SELECT title FROM books WHERE author = ? LIMIT 1', row.name)[1]
    if book then error(row.name .. ' still has the book ' .. book.title) end
  end
$$;
