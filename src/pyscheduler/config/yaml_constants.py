"""What `yaml_nodes` shares with `lookup`, which must not import the YAML parser."""

MAX_BYTES = 20_000_000
NULL_LITERALS = frozenset({"", "~", "null", "Null", "NULL"})
