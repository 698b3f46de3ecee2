-- The best state of each tool and action that was called, with one of its tests, in DuckDB.
-- Run it in the directory of shards. Each shard must have its run line, and its calls' sessions.
-- Reading the files again for each kind of line is as fast as keeping them, in a fifth of the memory.
WITH lines AS NOT MATERIALIZED (
  FROM read_json('**/calls-*.jsonl', format = 'newline_delimited', filename = true, columns = {
    run: 'STRUCT(edition TEXT, tier TEXT)',
    session: 'STRUCT(label TEXT, server TEXT)',
    dispatch: 'STRUCT(trace_id TEXT, tool TEXT, action TEXT, refusal_reason TEXT)',
    call: 'STRUCT(test TEXT, purpose TEXT, session TEXT, surface TEXT, mode TEXT, credential TEXT,
      method TEXT, tool TEXT, action TEXT, dispatched TEXT, outcome TEXT, direct BOOL, trace_id TEXT,
      test_status TEXT)'
  })
), shards AS (
  SELECT filename, any_value(run.edition || '/' || run.tier) AS runtime,
    list(DISTINCT session) FILTER (session.server <> '') AS sessions
  FROM lines WHERE run IS NOT NULL OR session IS NOT NULL GROUP BY filename
), dispatches AS (
  SELECT dispatch.trace_id, min(dispatch.action) AS ran, max(dispatch.refusal_reason) AS refusal,
    if(min(dispatch.tool) = max(dispatch.tool), min(dispatch.tool), NULL) AS ran_tool
  FROM lines WHERE dispatch.action <> '' OR dispatch.tool <> '' GROUP BY dispatch.trace_id
), calls AS (
  SELECT filename, unnest(call) FROM lines
  WHERE call.method = 'tools/call' AND call.purpose IN ('test', 'cleanup', 'sweep')
), graded AS (
  SELECT list_filter(sessions, lambda own: own.label = session)[1].server AS server,
    runtime, surface, mode, coalesce(credential, 'classic') AS credential, test, tool,
    coalesce(dispatched, ran, if(ran_tool = tool AND coalesce(calls.action, tool) = tool, tool, NULL)) AS confirmed,
    coalesce(confirmed, calls.action) AS action,
    CASE
      WHEN test_status = 'skipped' THEN 1
      WHEN test_status IS DISTINCT FROM 'passed' THEN 2
      WHEN purpose = 'cleanup' THEN if(outcome = 'ok', 3, NULL)
      WHEN outcome = 'preview' THEN 4
      WHEN outcome LIKE 'refused:%' THEN 5
      WHEN outcome IN ('tool_error', 'protocol_error') THEN if(dispatched IS NULL AND refusal <> '', 5, 6)
      WHEN outcome IS DISTINCT FROM 'ok' THEN NULL
      WHEN purpose = 'sweep' THEN 7
      WHEN direct THEN 8
      ELSE 10
    END AS rank,
    if(rank = 10 AND dispatched IS NULL AND ran_tool <> tool, 9, rank) AS tool_rank,
    if(rank = 10 AND confirmed IS NULL, 9, rank) AS action_rank
  FROM calls JOIN shards USING (filename) LEFT JOIN dispatches USING (trace_id)
)
SELECT server, runtime, surface, mode, credential,
  if(grouping(action) = 1, 'tool', 'action') AS kind, coalesce(tool, action) AS name,
  ['skipped', 'failed', 'cleanup', 'preview', 'refused', 'error-path', 'sweep', 'direct', 'unobserved', 'asserted']
    [if(grouping(action) = 1, max(tool_rank), max(action_rank))] AS state,
  arg_max(test, tool_rank + action_rank) AS one_test
FROM graded WHERE rank IS NOT NULL
GROUP BY server, runtime, surface, mode, credential, GROUPING SETS (tool, action)
HAVING name IS NOT NULL;
