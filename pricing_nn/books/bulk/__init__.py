"""Large books: valued in shards, on every core or on a cluster, and kept on disk until they are whole."""
