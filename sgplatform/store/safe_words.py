"""The words of Neo4j's Cypher that are known to do nothing but read the graph and compute, in lower case."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.lower().split())


CLAUSES = _words("MATCH OPTIONAL WITH UNWIND RETURN CALL LET FILTER FOR WHEN FINISH")
"""What a query may begin with."""

KEYWORDS = CLAUSES | _words(
    """
    WHERE AS DISTINCT ORDER GROUP BY ASC ASCENDING DESC DESCENDING SKIP OFFSET LIMIT UNION NEXT
    AND OR XOR NOT IN IS STARTS ENDS CONTAINS CASE THEN ELSE END NULL TRUE FALSE INF INFINITY NAN
    SHORTEST PATH PATHS GROUPS WALK TRAIL ACYCLIC REPEATABLE DIFFERENT ELEMENT ELEMENTS
    USING INDEX SEEK SCAN JOIN ON TEXT LEADING TRAILING BOTH FROM NORMALIZED NFC NFD NFKC NFKD
    TYPED NOTHING BOOL BOOLEAN STRING VARCHAR INT INTEGER SIGNED FLOAT LIST ARRAY MAP PROPERTY VALUE
    NODE VERTEX RELATIONSHIP EDGE LOCAL ZONED WITHOUT ZONE TIMEZONE
    INT8 INT16 INT32 INT64 INTEGER8 INTEGER16 INTEGER32 INTEGER64 FLOAT32 FLOAT64
    COSINE DOT EUCLIDEAN EUCLIDEAN_SQUARED HAMMING MANHATTAN
    """
)

FUNCTIONS = _words(
    """
    avg collect collect_list count max min percentileCont percentileDisc percentile_cont percentile_disc
    stDev stDevP stdev_pop stdev_samp sum

    all allReduce any exists isEmpty none property_exists single coalesce nullIf valueType

    allShortestPaths shortestPath elementId endNode id keys labels length nodes path_length properties
    relationships startNode type

    cardinality head last range reduce reverse size tail
    coll.distinct coll.flatten coll.indexOf coll.insert coll.max coll.min coll.remove coll.sort

    abs ceil ceiling e exp floor isNaN ln log log10 pi rand round sign sqrt
    acos asin atan atan2 cos cosh cot coth degrees haversin radians sin sinh tan tanh

    btrim char_length character_length left lower ltrim normalize replace right rtrim split substring
    toLower toUpper trim upper string.indexOf string.join string.regexReplace

    toBoolean toBooleanList toBooleanOrNull toFloat toFloatList toFloatOrNull
    toInteger toIntegerList toIntegerOrNull toString toStringList toStringOrNull

    randomUUID uuid uuid.leastSignificantBits uuid.mostSignificantBits
    point point.distance point.withinBBox
    vector vector.similarity.cosine vector.similarity.euclidean vector_dimension_count vector_distance
    vector_norm

    format timestamp local_datetime local_time zoned_datetime zoned_time
    datetime.fromEpoch datetime.fromEpochMillis
    duration duration_between duration.between duration.inDays duration.inMonths duration.inSeconds
    """
) | {
    f"{instant}{variant}"
    for instant in ("date", "datetime", "localdatetime", "localtime", "time")
    for variant in ("", ".realtime", ".statement", ".transaction", ".truncate")
}
