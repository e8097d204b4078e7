-- With one replica, each node holds a share of the documents.
CREATE KEYSPACE IF NOT EXISTS hbase WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

DROP TABLE IF EXISTS hbase.documents;
DROP KEYSPACE IF EXISTS kinds;
CREATE KEYSPACE kinds WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE hbase.documents (
  row blob, family text, qualifier blob, version bigint, value blob,
  PRIMARY KEY (row, family, qualifier, version)
) WITH CLUSTERING ORDER BY (family ASC, qualifier ASC, version DESC) AND families = {'contents': 'max_versions = 1'};

-- The third way: an observer files each document as it is put.
CREATE TABLE kinds.filed (site text, key blob, PRIMARY KEY (site, key));

CREATE OBSERVER file_by_site ON hbase.documents LANGUAGE lua AS $$
  function before_put(row)
    local url = row['contents:url'] or error('a document needs a url')
    db.execute('INSERT INTO kinds.filed (site, key) VALUES (?, ?)', url:match('^[^/]+'), row.key)
  end
$$;

-- The fourth way: an endpoint collects the keys of a site on the nodes, and its result is stored.
CREATE TABLE kinds.collected (site text PRIMARY KEY, keys frozen<list<blob>>);

CREATE FUNCTION kinds.take(found list<blob>, key blob, url blob, site text)
  RETURNS NULL ON NULL INPUT RETURNS list<blob> LANGUAGE lua AS $$
    if url:match('^[^/]+') == site then table.insert(found, key) end
    return found
  $$;

CREATE FUNCTION kinds.join(a list<blob>, b list<blob>)
  RETURNS NULL ON NULL INPUT RETURNS list<blob> LANGUAGE lua AS $$ return table.move(b, 1, #b, #a + 1, a) $$;

CREATE AGGREGATE kinds.keys_of_site(blob, blob, text) SFUNC take STYPE list<blob> MERGEFUNC join INITCOND [];
