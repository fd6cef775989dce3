"""Running a recording through the pipeline, and what that writes."""
