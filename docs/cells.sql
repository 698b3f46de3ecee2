-- The best state of each tool and action that was called, with one of its tests, in DuckDB.
-- Run it in the folder of shards. Each shard must have its run line.
-- Reading the files three times is as fast as keeping them, in a fifth of the memory.
WITH lines AS NOT MATERIALIZED (
  FROM read_json('**/calls-*.jsonl', format = 'newline_delimited', filename = true, columns = {
    run: 'STRUCT(edition TEXT, tier TEXT)',
    dispatch: 'STRUCT(trace_id TEXT, action TEXT, refusal_reason TEXT)',
    call: 'STRUCT(test TEXT, purpose TEXT, surface TEXT, mode TEXT, credential TEXT, method TEXT,
      tool TEXT, action TEXT, dispatched TEXT, outcome TEXT, trace_id TEXT, test_status TEXT)'
  })
), runs AS (
  SELECT DISTINCT filename, run.edition || '/' || run.tier AS runtime FROM lines WHERE run IS NOT NULL
), dispatches AS (
  SELECT dispatch.trace_id, min(dispatch.action) AS ran, max(dispatch.refusal_reason) AS refusal
  FROM lines WHERE dispatch.action <> '' GROUP BY ALL
), calls AS (
  SELECT filename, unnest(call) FROM lines
  WHERE call.method = 'tools/call' AND call.purpose IN ('test', 'cleanup', 'sweep')
), graded AS (
  SELECT runtime, surface, mode, coalesce(credential, 'classic') AS credential, test, tool,
    coalesce(dispatched, ran, action) AS action,
    CASE
      WHEN test_status = 'skipped' THEN 1
      WHEN test_status IS DISTINCT FROM 'passed' THEN 2
      WHEN purpose = 'cleanup' THEN if(outcome = 'ok', 3, NULL)
      WHEN outcome = 'preview' THEN 4
      WHEN outcome LIKE 'refused:%' THEN 5
      WHEN outcome IN ('tool_error', 'protocol_error') THEN if(dispatched IS NULL AND refusal <> '', 5, 6)
      WHEN outcome IS DISTINCT FROM 'ok' THEN NULL
      WHEN purpose = 'sweep' THEN 7
      WHEN coalesce(dispatched, ran) IS NULL THEN 8
      ELSE 9
    END AS rank
  FROM calls JOIN runs USING (filename) LEFT JOIN dispatches USING (trace_id)
)
SELECT runtime, surface, mode, credential,
  if(grouping(action) = 1, 'tool', 'action') AS kind, coalesce(tool, action) AS name,
  ['skipped', 'failed', 'cleanup', 'preview', 'refused', 'error-path', 'sweep', 'unobserved', 'asserted'][max(rank)] AS state,
  arg_max(test, rank) AS one_test
FROM graded WHERE rank IS NOT NULL
GROUP BY runtime, surface, mode, credential, GROUPING SETS (tool, action)
HAVING name IS NOT NULL;
