-- A role reads and changes only its own notes, and reads those of whoever has shared theirs with it.
-- Run it as a superuser in a keyspace of your choice, and grant SELECT and MODIFY on `notes`.

CREATE TABLE notes (owner text, title text, body text, PRIMARY KEY (owner, title));
CREATE TABLE shares (owner text, reader text, PRIMARY KEY (owner, reader));

CREATE OBSERVER own_notes ON notes LANGUAGE lua AS $$
  local function role()
    return request.role or error('notes are only for roles that have logged in')
  end

  function before_put(row)
    if row.owner ~= role() then error('these are the notes of ' .. row.owner) end
  end
  before_delete = before_put

  function after_get(row)
    return row.owner == role()
      or #db.query('SELECT reader FROM shares WHERE owner = ? AND reader = ?', row.owner, role()) > 0
  end
  after_scan = after_get
$$;
