-- The views that docs/sql.md promises. They may gain columns, and never lose or change one.

-- A cut emoji is stored as the escape of half a surrogate pair, which DuckDB's JSON reader refuses.
CREATE MACRO readable(body) AS CASE
    WHEN contains(body, '\ud')
    THEN regexp_replace(replace(body, '\\', '\u005c'), '\\ud[89a-f][0-9a-f]{2}', '\\ufffd', 'g')
    ELSE body
END;

CREATE VIEW steps AS
SELECT
    s.step_id,
    s.conversation_id,
    (row_number() OVER (PARTITION BY s.conversation_id ORDER BY s.started_at, s.position, s.step_id) - 1) AS index,
    s.time,
    s.stored_at,
    1 / s.probability AS weight,
    s.service,
    s.model,
    s.prompt_version,
    s.tool_names,
    s.has_tool_error,
    p.p_error,
    p.error_class AS suspected_class,
    p.cluster_id,
    l.verdict,
    l.source AS verdict_source,
    l.classes,
    s.input_tokens,
    s.output_tokens,
    s.duration_ms,
    s.feedback,
    s.gaps,
    s.user_id,
    s.source_id,
    s.trace_id,
    readable(s.metadata)::JSON AS metadata,
    s.agent
FROM store.steps s LEFT JOIN store.prelabels p USING (step_id) LEFT JOIN store.current_labels l USING (step_id);

CREATE VIEW conversations AS
SELECT
    conversation_id,
    min(time) AS first_time,
    max(time) AS last_time,
    count(*) AS steps,
    sum(len(tool_names))::BIGINT AS calls,
    if(count(conversation_probability) = count(*), 1 / min(conversation_probability), NULL) AS weight
FROM store.steps GROUP BY conversation_id;

CREATE VIEW replies AS
SELECT s.step_id, readable(c.body) ->> 'text' AS text, s.thread AS thread_id, s.message_count
FROM store.steps s JOIN store.contents c ON c.id = s.output;

CREATE VIEW messages AS
SELECT
    conversation_id,
    thread AS thread_id,
    index,
    readable(body) ->> 'role' AS role,
    readable(body) ->> 'content' AS content,
    readable(body)::JSON AS message
FROM (SELECT conversation_id, thread, unnest(messages) AS id, unnest(range(len(messages))) AS index FROM store.threads)
JOIN store.contents USING (id);

CREATE VIEW calls AS
SELECT
    step_id,
    conversation_id,
    index,
    time,
    weight,
    item ->> 'name' AS tool,
    item ->> 'arguments' AS arguments,
    item ->> '$.result.content' AS result,
    (item ->> '$.result.is_error')::BOOLEAN AS is_error
FROM (
    SELECT * EXCLUDE (items), unnest(items) AS item, unnest(range(len(items))) AS index
    FROM (
        SELECT s.step_id, s.conversation_id, s.time, 1 / s.probability AS weight, readable(c.body) -> '$.calls[*]' AS items
        FROM store.steps s JOIN store.contents c ON c.id = s.output WHERE len(s.tool_names) > 0
    )
);

CREATE VIEW findings AS
SELECT
    step_id,
    1 / probability AS weight,
    item ->> 'error_class' AS error_class,
    item ->> 'check' AS check_name,
    item ->> 'evidence' AS evidence
FROM (
    -- Here a whole emoji is a pair of escapes, which must be left alone.
    SELECT step_id, unnest(if(json_valid(findings), findings, readable(findings)) -> '$[*]') AS item
    FROM store.prelabels WHERE findings != '[]'
)
JOIN store.steps USING (step_id);

CREATE VIEW labels AS
SELECT
    step_id,
    verdict,
    source,
    author,
    role,
    classes,
    readable(correction)::JSON AS correction,
    note,
    taxonomy_version,
    created_at
FROM store.standing_labels;

-- As in `flywheel clusters`, a member that a person found sound no longer counts, and people's classes come first.
CREATE VIEW clusters AS
WITH members AS (
    SELECT s.*, p.check_name, nullif(p.cause, '') AS cause, subject
    FROM memory.steps s JOIN store.prelabels p USING (step_id) LEFT JOIN store.examinations USING (step_id)
    WHERE s.cluster_id NOT NULL AND (verdict_source, verdict) IS DISTINCT FROM ('person', 'ok')
), votes AS (
    SELECT cluster_id, unnest(classes) AS name, 1 AS by_people FROM members
    WHERE verdict_source = 'person' AND verdict = 'error'
    UNION ALL SELECT cluster_id, suspected_class, 0 FROM members
), winners AS (
    SELECT cluster_id, name FROM votes GROUP BY cluster_id, name
    QUALIFY row_number() OVER (PARTITION BY cluster_id ORDER BY sum(by_people) DESC, count(*) DESC, name DESC) = 1
)
SELECT
    cluster_id,
    winners.name AS error_class,
    arg_min(check_name, time) AS check_name,
    arg_min(subject, time) AS subject,
    arg_min(cause, time) AS cause,
    count(DISTINCT conversation_id) AS conversations,
    count(*) AS steps,
    sum(weight) AS weight,
    min(time) AS first_time,
    max(time) AS last_time
FROM members JOIN winners USING (cluster_id)
GROUP BY ALL;

CREATE VIEW picks AS
SELECT step_id, draw_id, created_at AS drawn_at, probability, is_audit FROM store.picks JOIN store.draws USING (draw_id);

-- Filled from the runs' files.
CREATE SCHEMA files;
CREATE TABLE files.run_headers (header JSON, is_baseline BOOLEAN);

CREATE VIEW runs AS
SELECT
    header ->> 'id' AS run_id,
    header ->> 'candidate' AS candidate,
    header ->> '$.settings.model' AS model,
    header ->> 'set_name' AS set_name,
    header ->> 'set_version' AS set_version,
    header ->> 'subset' AS subset,
    is_baseline,
    (header ->> 'started_at')::TIMESTAMP AS started_at,
    (header ->> 'finished_at')::TIMESTAMP AS finished_at,
    (header ->> '$.summary.cases')::BIGINT AS cases,
    (header ->> '$.summary.pass_rate')::DOUBLE AS pass_rate,
    (header ->> '$.summary.score')::DOUBLE AS score,
    (header ->> '$.summary.cost')::DOUBLE AS cost,
    (header ->> '$.summary.latency_ms.p50')::DOUBLE AS median_latency_ms,
    header -> 'summary' AS summary
FROM files.run_headers;
