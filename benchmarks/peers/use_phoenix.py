"""Serves Phoenix on loopback, or uses its client. It runs in Phoenix's environment."""

import json
import sys
from pathlib import Path


def serve():
    from phoenix.server import grpc_server, main

    async def stay_off(self):
        """It would listen on every interface, and no setting turns it off."""

    grpc_server.GrpcServer.__aenter__ = stay_off
    sys.argv = ["phoenix", "serve"]
    main.main()


def save(url, project, folder):
    """Annotates the first model call and its trace, and saves the spans as people do."""
    from phoenix.client import Client

    client, folder = Client(base_url=url), Path(folder)
    spans = sorted(client.spans.get_spans(project_identifier=project, limit=10**6), key=lambda span: span["start_time"])
    ids = next(span for span in spans if span["span_kind"] == "LLM")["context"]
    client.spans.add_span_annotation(span_id=ids["span_id"], annotation_name="correct", label="incorrect", sync=True)
    client.traces.add_trace_annotation(trace_id=ids["trace_id"], annotation_name="user_feedback", score=0, sync=True)
    (folder / "phoenix_spans.jsonl").write_text("".join(json.dumps(span) + "\n" for span in spans))
    frame = client.spans.get_spans_dataframe(project_identifier=project, limit=10**6)
    frame.to_parquet(folder / "phoenix_frame.parquet")
    frame.to_csv(folder / "phoenix_frame.csv")
    frame.to_json(folder / "phoenix_frame.jsonl", orient="records", lines=True)


def load(url, path):
    from phoenix.client import Client

    rows = list(map(json.loads, Path(path).read_text().splitlines()))
    examples = Client(base_url=url).datasets.create_dataset(name="exported", examples=rows, timeout=600).examples
    assert [{key: example[key] for key in rows[0]} for example in examples] == rows
    print(f"Phoenix stores {len(rows)} cases, and gives them back unchanged")


{"serve": serve, "save": save, "load": load}[sys.argv[1]](*sys.argv[2:])
