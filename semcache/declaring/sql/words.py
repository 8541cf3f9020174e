"""The words of SQL that are known to be harmless, or to answer differently each time.

A function that is in no list may be the user's own, and so may do anything.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The same arguments and rows give the same answer. Syntax that looks like a call is here too.
HARMLESS = _words("""
    all and any array case cast coalesce collate convert decode exists greatest if ifnull iif ilike
    in interval isnull least like match not nullif nvl nvl2 or row safe_cast some try_cast typeof
    values xor

    any_value approx_count_distinct array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count
    count_if countif covar_pop covar_samp every group_concat grouping listagg max median min mode
    percentile_cont percentile_disc regr_intercept regr_r2 regr_slope std stddev stddev_pop
    stddev_samp string_agg sum total var_pop var_samp variance

    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank
    row_number

    abs acos asin atan atan2 bit_count cbrt ceil ceiling conv cos cosh cot degrees div exp floor gcd
    lcm ln log log10 log2 mod pi pow power radians round safe_divide sign sin sinh sqrt tan tanh
    trunc truncate width_bucket

    ascii bin bit_length btrim char char_length character_length charindex chr concat concat_ws
    crc32 elt encode field find_in_set format from_base64 glob hex initcap instr lcase left len
    length locate lower lpad ltrim md5 mid oct octet_length ord overlay position printf quote
    regexp regexp_extract regexp_instr regexp_like regexp_match regexp_matches regexp_replace
    regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right rlike
    rpad rtrim sha sha1 sha2 sha256 soundex space split split_part starts_with strcmp strpos substr
    substring substring_index to_base64 to_char to_hex to_number translate trim ucase unhex unicode
    upper

    adddate addtime age convert_tz date date_add date_diff date_format date_part date_sub date_trunc
    dateadd datediff datename datepart datetime day dayname dayofmonth dayofweek dayofyear extract
    from_days from_unixtime hour julianday last_day make_date make_interval make_time make_timestamp
    makedate maketime microsecond minute month monthname quarter sec_to_time second str_to_date
    strftime subdate subtime time time_format time_to_sec timediff timestamp timestampadd
    timestampdiff timezone to_date to_days to_timestamp unix_timestamp unixepoch week weekday
    weekofyear year yearweek

    array_append array_cat array_contains array_length array_position array_remove array_to_string
    cardinality generate_series string_to_array unnest

    json json_agg json_array json_array_elements json_array_elements_text json_array_length
    json_arrayagg json_build_array json_build_object json_contains json_each json_extract
    json_extract_path json_extract_path_text json_group_array json_group_object json_keys
    json_length json_object json_object_agg json_object_keys json_objectagg json_query json_tree
    json_type json_unquote json_valid json_value jsonb_agg jsonb_array_elements
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys
    jsonb_typeof row_to_json to_json to_jsonb

    plainto_tsquery to_tsquery to_tsvector ts_rank websearch_to_tsquery
""")

# These read the clock when they have fewer arguments than this.
CLOCK_BELOW = {"age": 2, "strftime": 2} | dict.fromkeys(
    _words("date datetime julianday time unix_timestamp unixepoch"), 1
)

# These need no parentheses.
VOLATILE_WORDS = _words("""
    current_catalog current_date current_datetime current_path current_role current_schema
    current_time current_timestamp current_user localtime localtimestamp session_user sysdate
    system_user systimestamp tablesample utc_date utc_time utc_timestamp
    currval sql_calc_found_rows sql_no_cache
""")

# They change nothing, but depend on the clock, chance, the connection or the server.
VOLATILE = VOLATILE_WORDS | _words("""
    clock_timestamp curdate curtime getdate getutcdate now statement_timestamp sysdatetime
    sysutcdatetime timeofday today transaction_timestamp yesterday

    gen_random_uuid generate_uuid newid rand random random_bytes randomblob uuid uuid_generate_v4
    uuid_short uuid_string uuidv4 uuidv7

    changes connection_id current_database current_schemas current_setting database found_rows
    last_insert_id last_insert_rowid lastval pg_backend_pid pg_database_size pg_relation_size
    pg_size_pretty pg_sleep pg_table_size pg_total_relation_size row_count schema sleep
    sqlite_version total_changes user version
""")

# What a SHOW may list and still be a read. The rest is the state of the server or the connection.
SHOWN = _words("""
    catalogs columns databases fields index indexes keys schemas table tables triggers view views
""")

# SQLite's way to say DESCRIBE.
DESCRIBING_PRAGMAS = _words("""
    foreign_key_list index_info index_list index_xinfo table_info table_list table_xinfo
""")

# The system views that describe the schema, without their prefix, such as pg_. The other system
# views show the server's state.
SCHEMA_VIEWS = _words("""
    am attrdef attribute check_constraints class column_field_paths columns constraint
    constraint_column_usage constraint_table_usage database databases description domains enum
    foreign_key_columns foreign_keys index index_columns indexes inherits key_column_usage master
    matviews namespace objects parameters proc referential_constraints routines schema schemas
    schemata statistics table_constraints tables trigger triggers type types views
""")

# These may stand before a table's name, where a parser that doesn't know them takes them for it.
MODIFIERS = _words("delayed high_priority ignore lateral low_priority only quick table top")

# No read holds one of these as a bare word.
WRITING = _words("alter create delete drop grant insert revoke update")

# These may start a statement. Many are also fair names for a column.
STATEMENTS = WRITING | _words("""
    abort backup begin bulk call checkpoint close commit copy dbcc deallocate declare deny disable
    enable end exec execute go kill load merge open put reconfigure remove rename replace restore
    revert rollback save set setuser shutdown truncate undrop unset updatetext use vacuum writetext
""")
