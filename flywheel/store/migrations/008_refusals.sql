-- Refusals of consent, kept for good as keyed hashes. Erasure leaves these rows, which keep later spans out.
CREATE TABLE refusals (
    kind VARCHAR NOT NULL, -- 'conversation', 'step', 'trace', or 'unnamed': a trace's spans that name no conversation
    pseudonym VARCHAR NOT NULL, -- for 'unnamed', of the conversation that is named after the trace
    person VARCHAR NOT NULL, -- for 'unnamed', the user who refused, if known; otherwise empty
    standing INTEGER NOT NULL, -- 1 doubtful, 2 anonymous, 3 confirmed. Only 3 erases what is stored
    refused_at TIMESTAMP NOT NULL
);
