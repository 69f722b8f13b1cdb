"""Asks Neo4j what a query would do, before a stranger's is run. The query's text is never looked at here.

The plan of `EXPLAIN` is not enough: it leaves out the operators of a subquery inside an expression, such as
`CASE … COLLECT { LOAD CSV … }`. The engine's syntax tree, with all names resolved, leaves out nothing.
"""

from collections.abc import Callable

import neo4j

from sgplatform.errors import StoreError

_PRINT_TREE = "CYPHER debug=tostring debug=ast "
"""Makes the engine compile the query, and answer with its tree in place of running it."""
_ROOTS = {"SingleQuery", "UnionAll", "UnionDistinct", "ProjectingUnionAll", "ProjectingUnionDistinct"}
_REFUSED = {
    "LoadCSV(": "load files or URLs",
    "ResolvedCall(": "call procedures",
    "ShowAndTerminateColumn(": "administer the database",
    "UseGraph(": "use another database",
}
_LIBRARY_FUNCTION = "ResolvedFunctionInvocation("
_BUILT_IN_LIBRARIES = {"date", "datetime", "duration", "localdatetime", "localtime", "time"}


def check(run: Callable[[str], neo4j.Result], text: str) -> None:
    """Raise unless the query does nothing but read the graph. What cannot be told is refused too."""
    if run(f"EXPLAIN {text}").consume().query_type != "r":
        raise _refusal("write or administer the database")
    if not _tree(run, "RETURN 1"):  # a server that passed over the options would run the query
        raise StoreError("this Neo4j version does not say what a query would do; use `sgp cypher`")
    if not (tree := _tree(run, text)):
        raise _refusal("use EXPLAIN or debugging options")
    for node, action in _REFUSED.items():
        if node in tree:
            raise _refusal(action)
    for call in tree.split(_LIBRARY_FUNCTION)[1:]:
        name = call.partition(",")[0]
        if name.partition(".")[0].lower() not in _BUILT_IN_LIBRARIES:
            raise _refusal(f"call {name}")  # a plugin's function can run Cypher, or fetch a URL


def _tree(run: Callable[[str], neo4j.Result], text: str) -> str | None:
    tree = "".join(map(str, run(_PRINT_TREE + text).value()))
    return tree if tree.partition("(")[0] in _ROOTS else None


def _refusal(action: str) -> StoreError:
    return StoreError(f"the database refused: this query only reads the graph, and may not {action}")
