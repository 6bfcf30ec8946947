-- Enough of each draw to work out any step's chance of audit, without a row for each step that was not picked.
CREATE TABLE draws (
    draw_id INTEGER NOT NULL,
    created_at TIMESTAMP NOT NULL,
    budget INTEGER NOT NULL,
    audit_level DOUBLE NOT NULL, -- the share of the traffic that audits had covered after this draw
    since TIMESTAMP NOT NULL, -- it could pick steps with this time or a later one,
    stored_by TIMESTAMP NOT NULL, -- that had been stored by this time,
    last_label BIGINT NOT NULL -- and had no person's label with a number up to this
);

-- A step is picked once at most.
CREATE TABLE picks (
    draw_id INTEGER NOT NULL,
    position INTEGER NOT NULL, -- a random order, so that a queue left half done is still a random sample
    step_id VARCHAR NOT NULL,
    probability DOUBLE NOT NULL, -- of being picked by this draw, for either reason
    audit_probability DOUBLE NOT NULL, -- of being picked by this draw's audit
    is_audit BOOLEAN NOT NULL, -- reviewers must see no suggestion or evidence
    p_error DOUBLE -- the labeller's guess at the time
);
