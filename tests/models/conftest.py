import os

# The tests that open a graph themselves must not report home either.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
