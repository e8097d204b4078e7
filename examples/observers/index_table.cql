-- Keeps a table in which a user is found by email on one replica. Its rows are written in one logged batch with the
-- user's. Two changes of one user at the same moment can leave a stale row, so check the user's email when it matters.

CREATE TABLE users (id int PRIMARY KEY, email text, name text);
CREATE TABLE users_by_email (email text, id int, PRIMARY KEY (email, id));

CREATE OBSERVER by_email ON users LANGUAGE lua AS $$
  local function move(id, new)
    local user = db.query('SELECT email FROM users WHERE id = ?', id)[1]
    local old = user and user.email
    if old and old ~= new then db.execute('DELETE FROM users_by_email WHERE email = ? AND id = ?', old, id) end
    if new then db.execute('INSERT INTO users_by_email (email, id) VALUES (?, ?)', new, id) end
  end

  function before_put(row, write)
    if row.email or write.cleared.email then move(row.id, row.email) end
  end

  function before_delete(row, write)
    if write.extent ~= 'columns' or write.cleared.email then move(row.id, nil) end
  end
$$;
