"""How each instrumentation library writes model calls and tool runs into spans."""

from . import genai, genai_events, google_adk, litellm, openinference, openllmetry, vercel

# Where two read equally much from one span, the earlier is believed.
DIALECTS = (
    openinference.read,
    openllmetry.read,
    genai.read,
    genai_events.read,
    vercel.read,
    litellm.read,
    google_adk.read,
)
