-- Refusals of consent, kept for good as keyed hashes. Erasure leaves these rows, which keep later spans out.
CREATE TABLE refusals (
    -- 'conversation', 'step', 'trace', or a trace's spans that name no conversation ('unnamed') or nobody ('ownerless')
    kind VARCHAR NOT NULL,
    pseudonym VARCHAR NOT NULL, -- for the last two, of the conversation that is named after the trace
    person VARCHAR NOT NULL, -- for 'conversation', 'trace' and 'unnamed', the user who refused, if known; otherwise empty
    standing INTEGER NOT NULL, -- 1 doubtful, 2 anonymous, 3 confirmed. Only 3 erases what is stored
    refused_at TIMESTAMP NOT NULL
);
